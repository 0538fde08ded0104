//go:build kafka

package core

import (
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/rig"
)

func TestLongTaskWithAFullBufferCausesNoRebalance(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	spread(t, g, 3000, 1, 1000)
	s := g.Start("--buffer=1MiB", "--lease=10s")
	rig.Eventually(t, "the buffer to fill", func() bool { return s.Self().BufferBytes > 512<<10 })
	before := s.Self()

	task := s.Next(rig.Pull{})
	for end := time.Now().Add(3 * rig.SessionTimeout); time.Now().Before(end); {
		s.None(time.Second, rig.Pull{})
		s.Extend(task)
	}
	after := s.Self()
	equal(t, "the member id", after.ID, before.ID)
	equal(t, "rebalances", after.Rebalances, before.Rebalances)
	if after.BufferBytes > after.BufferLimit {
		t.Errorf("the buffer holds %d bytes of %d", after.BufferBytes, after.BufferLimit)
	}
	s.Ack(task)
	for i, next := range s.Finish(5, rig.Pull{}) {
		equal(t, "the next offset", next.Offset, int64(i+1))
	}
	s.WaitMetric(0, "keyfan_tasks_total", `outcome="expired"`)
}

func TestLapsedLeaseCanDoNothingOnceTheTaskIsPulledAgain(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "one", "two")
	s := g.Start("--backoff=10ms")
	old := s.Next(rig.Pull{Lease: "1s"})
	current := s.Next(rig.Pull{})
	equal(t, "the second delivery", current.String(), `"key" at 0/0, attempt 2`)
	for _, verb := range []string{"ack", "nack", "extend", "release"} {
		if lost := s.Settle(verb, nil, old); !slices.Equal(lost, []string{old.ID}) {
			t.Errorf("%s with the old id lost %q", verb, lost)
		}
	}
	s.None(quiet, rig.Pull{})
	g.WaitCommit(0, 0)
	s.Ack(current)
	expect(t, s, "two")
}
