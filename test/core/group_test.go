//go:build kafka

package core

import (
	"context"
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestAckDuringARebalanceCounts(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "one", "two")
	owner := g.Start()
	task := owner.Next(rig.Pull{})

	// A frozen member keeps the next rebalance open.
	frozen := g.Start("--session-timeout=1m")
	g.WaitSettled(1, owner, frozen)
	admin := g.Kafka.Admin(t)
	frozen.Signal(syscall.SIGSTOP)
	newcomer := rig.Start(t, rig.Options{Env: g.Env()})
	state := func() string {
		described, err := admin.DescribeGroups(t.Context(), g.Name)
		check(t, err)
		return described[g.Name].State
	}
	rig.Eventually(t, "a rebalance", func() bool { return state() == "PreparingRebalance" })
	rig.Eventually(t, "the owner to learn of it", func() bool { return owner.Self().State == status.Rebalancing })
	owner.Ack(task)
	equal(t, "the group after the ack", state(), "PreparingRebalance")

	frozen.Signal(syscall.SIGCONT)
	g.WaitSettled(1, owner, frozen, newcomer)
	equal(t, "the first owner's partitions", len(owner.Self().Partitions), 1)
	expect(t, newcomer, "two")
	g.WaitCommit(0, 2)
}

func TestLateAckAtAnExpelledOwnerNeverLowersTheCommit(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "one", "two", "three")
	old := g.Start("--backoff=10ms")
	task := old.Next(rig.Pull{Lease: "1s"})
	old.Signal(syscall.SIGSTOP)

	heir := g.Start("--backoff=10ms")
	expect(t, heir, "one two three")
	g.WaitCommit(0, 3)

	old.Signal(syscall.SIGCONT)
	old.Settle("ack", rig.Fields{"sync": true}, task) // the task is finished, so either answer is right
	rig.Eventually(t, "the old owner to join again", func() bool {
		equal(t, "the commit", g.Commit(0), 3)
		return old.Self().State == status.Joined && len(heir.Status().Members) == 2
	})
	old.None(quiet, rig.Pull{})
	old.Stop()
	equal(t, "the commit", g.Commit(0), 3)
}

func TestOnlyTheNackedTaskComesAgainAfterRebalances(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "failing", "zero")
	g.Send(0, "other", "one")
	first := g.Start()
	first.Nack(rig.Fields{"delay": "5s"}, first.Next(rig.Pull{Key: "failing"}))
	first.AckSync(first.Next(rig.Pull{Key: "other"}))

	second := g.Start()
	g.WaitSettled(1, first, second)
	equal(t, "the commit with a new member", g.Commit(0), 0)
	first.Stop()
	g.WaitSettled(1, second)
	again := second.Next(rig.Pull{})
	equal(t, "the task", again.String(), `"failing" at 0/0, attempt 2`)
	second.None(quiet, rig.Pull{})
	equal(t, "the commit with a new owner", g.Commit(0), 0)
	second.Ack(again)
	g.WaitCommit(0, 2)
}

func TestMetricsLeaveWithTheirPartition(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	first := g.Start()
	g.WaitSettled(2, first)
	names := []string{"keyfan_partition_committed_offset", "keyfan_partition_lag_records", "keyfan_partition_stopped"}
	waitSeries := func(s *rig.Sidecar, label string, want int) {
		for _, name := range names {
			rig.Eventually(t, fmt.Sprintf("%d series %s{%s}", want, name, label), func() bool { return len(s.Series(name, label)) == want })
		}
	}
	waitSeries(first, "partition=", 2)

	second := g.Start()
	g.WaitSettled(2, first, second)
	moved := fmt.Sprintf(`partition="%d"`, second.Self().Partitions[0].Partition)
	waitSeries(first, moved, 0)
	waitSeries(first, "partition=", 1)
	waitSeries(second, moved, 1)
}

func TestClassicConsumerOfAnotherKindIsLeftAlone(t *testing.T) {
	t.Parallel()
	leftAlone(t, "cooperative-sticky")
}

// leftAlone starts a sidecar in the group of another consumer, which then leaves.
func leftAlone(t *testing.T, says string, opts ...kgo.Opt) {
	g := rig.New(t, 1)
	other := g.Kafka.Client(t, append(opts, kgo.ConsumerGroup(g.Name), kgo.ConsumeTopics(g.Topic), kgo.DisableAutoCommit())...)
	consume := func(value string) {
		g.Send(0, "key", value)
		ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
		defer cancel()
		fetches := other.PollRecords(ctx, 1)
		check(t, fetches.Err())
		equal(t, "the other consumer's record", string(fetches.Records()[0].Value), value)
		check(t, other.CommitUncommittedOffsets(ctx))
	}
	consume("one")
	_, generation := other.GroupMetadata()

	s := rig.Start(t, rig.Options{Env: g.Env()})
	waitProblem(t, s, "consumers of another kind", says)
	contains(t, s.Log(), "consumers of another kind")
	consume("two")
	g.Send(0, "key", "three")
	s.None(quiet, rig.Pull{})
	probe(t, s, "/readyz", http.StatusServiceUnavailable)
	_, now := other.GroupMetadata()
	equal(t, "the other consumer's generation", now, generation)

	other.Close()
	expect(t, s, "three")
	g.WaitCommit(0, 3)
	waitHealthy(t, s)
}
