//go:build kafka

package isolation

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/rig"
)

// unspilled leaves in Kafka whatever does not fit in the buffer.
var unspilled = small.withSpill("off")

// wantParked requires that the blocked work waits in Kafka, and is counted.
func wantParked(t *testing.T, j jam) {
	t.Helper()
	s := j.sidecar
	s.WaitMetric(float64(j.left()+j.open), "keyfan_backlog_tasks")
	if parked := s.Metric("keyfan_parked_tasks"); parked < float64(j.left())/2 {
		t.Errorf("%v of %d tasks are parked", parked, j.left())
	}
	wantWithinBuffer(t, s, 0)
}

// wantWithinBuffer allows for the one chunk of records that crosses the limit.
func wantWithinBuffer(t testing.TB, s *rig.Sidecar, chunk int64) {
	t.Helper()
	if self := s.Self(); self.BufferBytes > self.BufferLimit+chunk+128*kib {
		t.Fatalf("the buffer holds %d bytes of %d", self.BufferBytes, self.BufferLimit)
	}
}

func wantReads(t testing.TB, j jam, most float64) {
	t.Helper()
	if reads := j.reads(j.sidecar); reads > most {
		t.Errorf("the log was read %.2f times, want %v at most", reads, most)
	}
}

func TestAStuckKeyHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	j := stuckKey.jam(t, unspilled)
	wantParked(t, j)
	j.passLive()
	j.drain()
	wantReads(t, j, small.maxReads)
}

func TestAStreamWithoutWorkersHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	j := idleStream.jam(t, unspilled)
	wantParked(t, j)
	j.passLive()
	j.drain()
	wantReads(t, j, small.maxReads)
}

func TestKeysInBackoffHoldUpNoOther(t *testing.T) {
	t.Parallel()
	j := failingKeys.jam(t, unspilled)
	wantParked(t, j)
	j.passLive()
	j.drain()
}

func TestQuickTasksPassInterleavedCleanups(t *testing.T) {
	t.Parallel()
	j := interleaved.jam(t, unspilled)
	j.sidecar.None(7*time.Second, rig.Pull{})
	j.sidecar.WaitLog("idle only because of concurrency")
	j.drain()
}

func TestARestartWithAStuckKeyRepeatsNothing(t *testing.T) {
	t.Parallel()
	restartStuckKey(t, unspilled)
}

func TestARestartAmongBusyKeysRepeatsNothing(t *testing.T) {
	t.Parallel()
	restartBusyKeys(t, unspilled)
}

func TestWorkersThatKeepUpCauseNoRereading(t *testing.T) {
	t.Parallel()
	w := newWorkload(t)
	s := w.StartWith(unspilled.options(""))
	for range 16 { // bursts that fit in the buffer, and together are far more
		for i := range 100 {
			w.write(numbered("key-", i%20), 4*kib)
		}
		w.finish(s, w.left(), rig.Pull{})
	}
	w.finishAll(s)
	if got := s.Metric("keyfan_fetch_bytes_total", `read="catchup"`); got != 0 {
		t.Errorf("%v bytes were read again", got)
	}
}

// The backlog is larger than the buffer and its key is never blocked, so the
// only worker always finds a task.
func TestOneWorkerGivesANewKeyItsTurn(t *testing.T) {
	t.Parallel()
	const backlog = 4000
	w := newWorkload(t)
	for range backlog {
		w.write("old", 4*kib)
	}
	w.write("new", 100)
	w.flush()
	s := w.StartWith(unspilled.options(""))
	for w.finished["new"] == 0 {
		w.finish(s, 1, rig.Pull{})
		time.Sleep(15 * time.Millisecond) // the work: a minute for the whole backlog
	}
	if before := w.finished["old"]; before > backlog/4 {
		t.Errorf("the new key waited for %d of the other's %d tasks", before, backlog)
	}
}

func TestAFullBufferOfOnePartitionHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	var blocked []*kgo.Record
	for range 1000 {
		blocked = append(blocked, g.Record(0, "blocked", strings.Repeat("x", 4*kib)))
	}
	g.Kafka.Produce(t, blocked...)
	s := g.StartWith(unspilled.options(""))
	s.Next(rig.Pull{})
	rig.Eventually(t, "the buffer to fill", func() bool { return s.Self().BufferBytes > int64(small.buffer)/2 })
	g.Send(1, "other", "value")
	if task := s.Next(rig.Pull{}); task.Partition != 1 {
		t.Errorf("got %v, want the other partition's task", task)
	}
}

func TestAPullByKeyPassesMoreReadyKeysThanFitInMemory(t *testing.T) {
	t.Parallel()
	w := newWorkload(t)
	for i := range 2000 {
		w.write(numbered("unpulled-", i), 2*kib)
	}
	w.write("named", 100)
	w.flush()
	for _, spill := range []string{"", "off"} {
		group := w.again(t)
		s := group.start(small.withSpill(spill), "")
		group.finish(s, 1, rig.Pull{Key: "named"})
		group.finishAll(s)
	}
}
