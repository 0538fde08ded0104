//go:build kafka

package isolation

import (
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/rig"
)

// wantRate requires that n tasks take at least as long as a rate asks, after a
// burst of one second's worth. A busy machine can only make them take longer.
func wantRate(t *testing.T, s *rig.Sidecar, n int, perSecond float64, p rig.Pull) {
	t.Helper()
	start := time.Now()
	s.Finish(n, p)
	if took, least := time.Since(start).Seconds(), float64(n-1)/perSecond-1; took < least {
		t.Errorf("%d tasks took %.2f s, but at %v a second take %.2f s", n, took, perSecond, least)
	}
}

func repeat(n int) []string { return slices.Repeat([]string{"value"}, n) }

func TestRateHoldsForAStreamAcrossPartitions(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	g.Send(0, "slow.a", repeat(30)...)
	g.Send(1, "slow.b", repeat(30)...)
	g.Send(0, "rare", repeat(30)...)
	g.Send(0, "fast", repeat(100)...)
	s := g.StartWith(rig.Options{Settings: `
streams:
  slow: {keys: ["slow.*"], rate: 20/s}
  rare: {keys: [rare], rate: 1/h}
  rest: {keys: ["*"]}
`})
	s.Finish(1, rig.Pull{Stream: "rare"})
	wantRate(t, s, 60, 20, rig.Pull{Stream: "slow"})
	s.Finish(100, rig.Pull{})
	s.None(0, rig.Pull{})
	s.WaitMetric(29, "keyfan_backlog_tasks", `stream="rare"`)
}

func TestKeyRateHoldsForEachKeyApart(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "a", repeat(30)...)
	wantRate(t, g.Start("--key-rate=10/s"), 30, 10, rig.Pull{})

	// A key that has run out of tasks has not forgotten its rate.
	s := g.Another().Start("--key-rate=1/h")
	s.Finish(1, rig.Pull{})
	g.Send(0, "b", "first")
	s.Ack(wantTask(t, s.Next(rig.Pull{}), "first", 1))
	g.Send(0, "b", "second")
	g.Send(0, "c", "other")
	s.Ack(wantTask(t, s.Next(rig.Pull{}), "other", 1))
	s.None(300*time.Millisecond, rig.Pull{})
}

func TestMaxInFlightHoldsAcrossPartitions(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	for i := range 10 {
		g.Send(int32(i%2), numbered("key-", i), "value")
	}
	s := g.Start("--max-in-flight=3")
	running := s.Take(3, rig.Pull{})
	s.WaitMetric(10, "keyfan_backlog_tasks")
	s.None(300*time.Millisecond, rig.Pull{})
	s.WaitMetric(3, "keyfan_demand_tasks")
	s.Ack(running[0])
	s.Next(rig.Pull{})
	s.None(0, rig.Pull{})
}

func TestMaxRunEndsAnAttemptThatIsExtendedForEver(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "value")
	s := g.Start("--lease=3s", "--max-run=4s", "--backoff=10ms")
	start := time.Now()
	task := s.Next(rig.Pull{})
	rig.Eventually(t, "the lease to be lost", func() bool { return len(s.Settle("extend", nil, task)) > 0 })
	if took := time.Since(start); took < 4*time.Second {
		t.Errorf("the lease was lost after %v", took)
	}
	wantTask(t, s.Next(rig.Pull{}), "value", 2)
}
