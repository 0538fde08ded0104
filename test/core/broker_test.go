//go:build kafka

package core

import (
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// smallMetadata is the offset.metadata.max.bytes of an ownCluster.
const smallMetadata = 200

// ownCluster is two brokers that a test may disturb.
type ownCluster struct{ *kafkatest.Cluster }

func newOwnCluster(t *testing.T) ownCluster {
	return ownCluster{kafkatest.Start(t, kafkatest.Options{
		Brokers: 2, Properties: map[string]string{"offset.metadata.max.bytes": strconv.Itoa(smallMetadata)},
	})}
}

// moveLeader gives partition 0 to the other broker.
func (k ownCluster) moveLeader(t *testing.T, topic string) {
	leader := func() int32 {
		metadata, err := k.Admin(t).Metadata(t.Context(), topic)
		check(t, err)
		return metadata.Topics[topic].Partitions[0].Leader
	}
	next := 1 - leader()
	var move kadm.AlterPartitionAssignmentsReq
	move.Assign(topic, 0, []int32{next})
	moved, err := k.Admin(t).AlterPartitionAssignments(t.Context(), move)
	check(t, err)
	check(t, moved.Error())
	rig.Eventually(t, "the new leader", func() bool { return leader() == next })
}

// The steps share a cluster, since a real one is slow to start.
func TestTroubleWithTheBrokers(t *testing.T) {
	t.Parallel()
	k := newOwnCluster(t)

	t.Run("a leader moves", func(t *testing.T) {
		g := rig.On(t, k.Cluster, 1)
		g.Send(0, "key", "one")
		s := g.Start()
		task := s.Next(rig.Pull{Lease: "1h"})
		for _, value := range []string{"two", "three"} {
			k.moveLeader(t, g.Topic)
			g.Send(0, "other", value)
			expect(t, s, value)
		}
		s.AckSync(task)
		equal(t, "the commit", g.Commit(0), 3)
		equal(t, "rebalances", s.Self().Rebalances, 1)
	})

	t.Run("commit metadata is limited", func(t *testing.T) {
		g := rig.On(t, k.Cluster, 1)
		spread(t, g, 200, 200, 8)
		s := g.Start("--drain-timeout=0")
		tasks := s.Take(200, rig.Pull{})
		var open, done []rig.Task
		for _, task := range tasks {
			if task.Offset >= 10 && task.Offset%2 == 0 {
				open = append(open, task)
			} else {
				done = append(done, task)
			}
		}
		s.Ack(done...)
		g.WaitCommit(0, 10)
		s.WaitLog("offset.metadata.max.bytes")
		s.Release(open...)
		rig.Eventually(t, "the gauge of repeats to rise", func() bool { return s.Metric("keyfan_replay_tasks") > 0 })

		s.Restart()
		again := map[int64]bool{}
		rig.Eventually(t, "the commit to reach the end", func() bool {
			tasks := s.Pull(rig.Pull{Max: 200, Wait: "100ms"})
			for _, task := range tasks {
				again[task.Offset] = true
			}
			if len(tasks) > 0 {
				s.Ack(tasks...)
			}
			return g.Commit(0) == 200
		})
		for _, task := range open {
			if !again[task.Offset] {
				t.Errorf("%v is lost", task)
			}
		}
	})

	t.Run("all brokers restart", func(t *testing.T) {
		g := rig.On(t, k.Cluster, 1)
		g.Send(0, "key", "one", "two")
		early := g.Start()
		early.AckSync(early.Next(rig.Pull{}))
		task := early.Next(rig.Pull{Lease: "1h"})

		k.Kill(0)
		k.Kill(1)
		late := rig.Start(t, rig.Options{Env: g.Another().Env()})
		for _, s := range []*rig.Sidecar{early, late} {
			waitProblem(t, s, "cannot reach")
			s.None(quiet, rig.Pull{})
			probe(t, s, "/healthz", http.StatusOK)
		}
		probe(t, late, "/readyz", http.StatusServiceUnavailable)

		k.Restart(t, 0, 1)
		g.Send(0, "key", "three")
		early.Ack(task)
		expect(t, early, "three")
		expect(t, late, "one two three")
		g.WaitCommit(0, 3)
		waitHealthy(t, early)
		waitHealthy(t, late)
	})
}

func TestMisspeltBrokerIsNamedAndTheSidecarStaysUp(t *testing.T) {
	t.Parallel()
	// This port takes connections and never answers, as a server of another kind may.
	port, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer port.Close()
	silent := port.Addr().String()
	for address, fix := range map[string]string{
		// Go's own resolver refuses this name without asking anyone.
		strings.Replace(silent, ".", "..", 1): "check the spelling of the host",
		silent:                                "check the port",
	} {
		s := rig.Start(t, rig.Options{Args: []string{"--brokers=" + address, "--topic=topic", "--group=group"}, Env: []string{"GODEBUG=netdns=go"}})
		waitProblem(t, s, address, fix)
		s.WaitLog(fix)
		s.None(quiet, rig.Pull{})
		probe(t, s, "/healthz", http.StatusOK)
		probe(t, s, "/readyz", http.StatusServiceUnavailable)
		s.Stop()
	}
}
