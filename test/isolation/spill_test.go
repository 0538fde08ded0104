//go:build kafka

package isolation

import "testing"

// wantSpilled requires that the blocked work is counted, and waits on disk.
func wantSpilled(t *testing.T, j jam) {
	t.Helper()
	j.sidecar.WaitMetric(float64(j.left()+j.open), "keyfan_backlog_tasks")
	if self := j.sidecar.Self(); self.SpillBytes == 0 {
		t.Fatalf("nothing is in the spill, whose limit is %d bytes", self.SpillLimit)
	}
	wantWithinBuffer(t, j.sidecar, 0)
}

func TestWithASpillTheLogIsReadOnce(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]scenario{
		"a stuck key": stuckKey, "an idle stream": idleStream, "keys in backoff": failingKeys, "interleaved": interleaved, "skewed keys": skewedKeys,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := s.jam(t, small)
			wantSpilled(t, j)
			j.passLive()
			j.drain()
			wantReads(t, j, readOnce)
			j.sidecar.WaitMetric(0, "keyfan_spill_bytes")
		})
	}
}

func TestAFullSpillHoldsUpNoOtherKey(t *testing.T) {
	t.Parallel()
	j := stuckKey.jam(t, small.withSpill("1MiB"))
	wantSpilled(t, j)
	wantParked(t, j)
	j.passLive()
	j.drain()
	wantReads(t, j, small.maxReads)
}

func TestARestartWithASpillRepeatsNothing(t *testing.T) {
	t.Parallel()
	restartStuckKey(t, small)
}
