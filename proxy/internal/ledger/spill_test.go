package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

// work has 16 workers finish so many tasks, and fail one in a hundred.
func (w *world) work(tasks int, finished map[int64]bool) {
	var running []work.ID
	for goal, idle := len(finished)+tasks, 0; len(finished) < goal || len(running) > 0; {
		if w.runDisk(); len(running) < 16 && len(finished)+len(running) < goal {
			id, ok := w.take(0)
			if !ok {
				w.catchUp(w.fetch)
				if w.WantsScan() {
					w.scan(100, true)
				}
				id, ok = w.take(0)
			}
			if ok {
				running = append(running, id)
				continue
			}
		}
		if w.wait(10 * time.Millisecond); len(running) == 0 {
			if idle++; idle > 1_000_000 {
				w.Fatalf("only %d tasks came", len(finished))
			}
			continue
		}
		id := running[0]
		if running = running[1:]; w.cfg.Rand.IntN(100) == 0 {
			w.must(work.Nack, id, work.Applied)
			continue
		}
		if w.must(work.Ack, id, work.Applied); finished[id.Offset] {
			w.Fatalf("offset %d came twice", id.Offset)
		}
		finished[id.Offset] = true
		if w.buffer.Used() > w.limit*9/8 {
			w.Fatalf("the buffer holds %d bytes of %d", w.buffer.Used(), w.limit)
		}
	}
}

func TestUnequalKeysAreReadOnceWithASpillAndOnceMoreAfterARestart(t *testing.T) {
	const tasks = 20_000
	for _, restart := range []bool{false, true} {
		w := newWorld(t, 2<<20, usual)
		w.spill = 1 << 30
		w.restart()
		zipf := rand.NewZipf(w.cfg.Rand, 1.1, 1, 330)
		for range tasks {
			w.produce(fmt.Sprint("key", zipf.Uint64()), 2000)
		}
		finished, most := map[int64]bool{}, 0
		if w.work(tasks/2, finished); restart {
			w.handOver()
			most = int(w.Frontier-w.offset) * 11 / 10
		}
		w.work(tasks/2, finished)
		t.Logf("restart %v: %d records read again, %d bytes spilled", restart, w.reread, w.written)
		if w.audit(); w.reread > most || w.written == 0 || !w.Idle() {
			t.Errorf("restart %v: %d records were read again, want at most %d; %d bytes spilled; idle: %v", restart, w.reread, most, w.written, w.Idle())
		}
	}
}

func TestManyKeysInBackoffAreReadOnceWithASpill(t *testing.T) {
	const keys, each = 2500, 8
	policy := usual
	policy.Backoff = 30 * time.Second
	w := newWorld(t, 4<<20, policy)
	w.spill = 1 << 30
	w.restart()
	for i := range keys * each {
		w.produce(fmt.Sprint("key", i%keys), 1024)
	}
	for range keys {
		w.pump()
		id, _ := w.take(0)
		w.must(work.Nack, id, work.Applied)
	}
	w.write("healthy")
	w.must(work.Ack, w.expect(keys*each, 1), work.Applied)
	t.Logf("%d bytes used, %d written", w.buffer.Used(), w.written)
	if w.work(keys*each, map[int64]bool{}); w.reread > 0 || !w.Idle() {
		t.Errorf("%d records were read again; idle: %v", w.reread, w.Idle())
	}
}

func TestAFullSpillLetsOtherKeysPassAndIsRefilled(t *testing.T) {
	const flood = 20_000
	w := newWorld(t, 256<<10, usual)
	w.spill, w.fetch = 2<<20, 64 // the reader fetches about what the read has room for
	w.restart()
	for range flood {
		w.produce("flood", 1000)
	}
	first := w.expect(0, 1)
	w.write("other")
	w.must(work.Ack, w.expect(flood, 1), work.Applied)
	if spilled := w.buffer.Spilled(); spilled < w.spill*3/4 || spilled > w.spill || w.report(0).Backlog != flood {
		t.Fatalf("%d of the spill's %d bytes are used, and the backlog is %d", spilled, w.spill, w.report(0).Backlog)
	}
	w.must(work.Ack, first, work.Applied)
	if got := w.drain(0, 2*flood); len(got) != flood-1 || w.reread > flood*3/2 {
		t.Errorf("%d tasks came, for %d records read again", len(got), w.reread)
	}
}
