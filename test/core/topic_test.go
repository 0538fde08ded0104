//go:build kafka

package core

import (
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestTopicMadeAnewIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	s := g.Start("--start=latest")
	spread(t, g, 100, 100, 8)
	old := s.Take(100, rig.Pull{Lease: "1h"})
	s.AckSync(old[3:]...)

	g.Kafka.DeleteTopic(t, g.Topic)
	g.Kafka.CreateTopic(t, g.Topic, 1)
	spread(t, g, 3, 3, 1) // the same keys at the same offsets
	fresh := s.Take(3, rig.Pull{})
	equal(t, "the new topic's tasks", values(fresh), "0 1 2")
	equal(t, "old ids refused", len(s.Settle("ack", rig.Fields{"sync": true}, old...)), len(old))
	g.WaitCommit(0, 0)
	s.None(quiet, rig.Pull{})
	s.AckSync(fresh...)
	equal(t, "the commit", g.Commit(0), 3)
	contains(t, s.Log(), "deleted and made anew")
}

func TestNewPartitionsAreReadFromTheirStartOnLatest(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	g.Send(0, "key", "old")
	s := g.Start("--start=latest")
	admin := g.Kafka.Admin(t)
	grown, err := admin.UpdatePartitions(t.Context(), 4, g.Topic)
	check(t, err)
	check(t, grown.Error())
	rig.Eventually(t, "the new partitions", func() bool {
		ends, err := g.Kafka.Admin(t).ListEndOffsets(t.Context(), g.Topic)
		return err == nil && ends.Error() == nil && len(ends[g.Topic]) == 4
	})
	g.Kafka.Produce(t, g.Record(0, "key", "new"), g.Record(1, "key", "new"), g.Record(2, "key", "new"), g.Record(3, "key", "new"))
	expect(t, s, "new new new new")
	for partition, end := range []int64{2, 1, 1, 1} {
		g.WaitCommit(int32(partition), end)
	}
}

func TestMisspeltTopicIsNamedAndNeverCreated(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Topic += "x"
	s := rig.Start(t, rig.Options{Env: g.Env()})
	waitProblem(t, s, g.Topic, "does not exist", "check its spelling")
	s.WaitLog("does not exist")
	s.None(quiet, rig.Pull{})
	probe(t, s, "/healthz", http.StatusOK)

	g.Kafka.CreateTopic(t, g.Topic, 1) // fails if the sidecar has made it
	g.Send(0, "key", "value")
	expect(t, s, "value")
	waitHealthy(t, s)
}

func deleteBelow(t *testing.T, g *rig.Group, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(g.Topic, 0, offset, -1)
	deleted, err := g.Kafka.Admin(t).DeleteRecords(t.Context(), offsets)
	check(t, err)
	check(t, deleted.Error())
}

func TestRecordsDeletedDuringAStopAreReportedLost(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	spread(t, g, 5, 1, 1)
	s := g.Start()
	s.Finish(2, rig.Pull{})
	s.Stop()
	g.Send(0, "key-0", "5", "6", "7", "8")
	deleteBelow(t, g, 7)

	s.Restart()
	expect(t, s, "7 8")
	s.WaitMetric(5, "keyfan_offsets_lost_total")
	contains(t, s.Log(), "Kafka deleted records before they were finished")
	g.WaitCommit(0, 9)
}

func TestRecordsDeletedBehindAFullBufferAreReportedLost(t *testing.T) {
	t.Parallel()
	const total, kept = 3000, 100
	g := rig.New(t, 1)
	spread(t, g, total, 1, 1000)
	s := g.Start("--buffer=1MiB", "--spill=off", "--concurrency=0")
	rig.Eventually(t, "the flood to be parked", func() bool {
		s.None(quiet/5, rig.Pull{Key: "absent"}) // a waiting pull makes the scan go on
		self := s.Self()
		return len(self.Partitions) == 1 && self.Partitions[0].Position == total
	})
	deleteBelow(t, g, total-kept)

	delivered, survivors := 0, 0
	rig.Eventually(t, "the commit to reach the end", func() bool {
		tasks := s.Pull(rig.Pull{Max: 1000, Wait: "100ms"})
		for _, task := range tasks {
			if delivered++; task.Offset >= total-kept {
				survivors++
			}
		}
		if len(tasks) > 0 {
			s.Ack(tasks...)
		}
		return g.Commit(0) == total
	})
	equal(t, "tasks of the records that were kept", survivors, kept)
	s.WaitMetric(float64(total-delivered), "keyfan_offsets_lost_total")
	contains(t, s.Log(), "Kafka deleted records before they were finished")
}

func TestOnlyACompactedTopicGetsTheWarning(t *testing.T) {
	t.Parallel()
	k := kafkatest.Shared(t)
	for policy, warned := range map[string]bool{"compact": true, "compact,delete": true, "delete": false} {
		g := rig.On(t, k, 1, "cleanup.policy="+policy)
		g.Send(0, "key", "value")
		s := g.Start()
		s.Finish(1, rig.Pull{})
		equal(t, "the warning for "+policy, strings.Contains(s.Log(), "the topic is compacted"), warned)
		s.Stop()
	}
}
