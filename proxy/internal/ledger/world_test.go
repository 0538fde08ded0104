package ledger

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// world is one partition's log, and a ledger that reads it as a sidecar would.
type world struct {
	testing.TB
	cfg    Config
	route  func(key []byte) int
	now    time.Time
	log    []batch.Record
	start  int64 // retention has deleted everything below
	end    int64
	buffer *Buffer
	*Ledger

	metadataLimit int
	offset        int64 // the last commit
	metadata      string
	reread        int   // records that catch-up reads have fetched
	cut           int64 // the lowest offset that the log was cut back to since that commit
	cutTasks      int64 // unfinished tasks that the ledger lost to cuts and losses has yet to return
}

var usual = Policy{Lease: time.Minute, Backoff: time.Second, MaxBackoff: time.Minute, Concurrency: 1, MaxAttempts: 3}

func newWorld(t testing.TB, limit int64, streams ...Policy) *world {
	w := &world{
		TB: t, now: time.Unix(1_800_000_000, 0), metadataLimit: 4096, cut: math.MaxInt64,
		cfg:   Config{Streams: streams, Patterns: 1, Limit: limit, Rand: rand.New(rand.NewPCG(1, 2))},
		route: func([]byte) int { return 0 },
	}
	w.metadata = (&checkpoint.Checkpoint{Patterns: 1, Epoch: -1}).Encode()
	w.restart()
	return w
}

func (w *world) produce(key string, size int) {
	r := batch.Record{Offset: w.end, Timestamp: w.now.UnixMilli() + w.end, Value: make([]byte, size)}
	if key != "-" {
		r.Key = []byte(key)
	}
	w.log, w.end = append(w.log, r), w.end+1
}

// remove takes records out of the log, as compaction does, and returns them.
func (w *world) remove(goes func(batch.Record) bool) (removed []batch.Record) {
	w.log = slices.DeleteFunc(w.log, func(r batch.Record) bool {
		if !goes(r) {
			return false
		}
		removed = append(removed, r)
		return true
	})
	return removed
}

// expire deletes the records below an offset, as retention does, and returns them.
func (w *world) expire(below int64) []batch.Record {
	w.start = max(w.start, below)
	return w.remove(func(r batch.Record) bool { return r.Offset < below })
}

// outOfRange reports whether a read from an offset fails because of retention.
// Only such a failure tells the ledger where the log now starts.
func (w *world) outOfRange(from int64) bool {
	if from >= w.start {
		return false
	}
	w.Deleted(w.start)
	return true
}

// truncate cuts the log back, as the election of a leader that lags does. The
// election takes a second, so a record that takes an old offset has a new timestamp.
func (w *world) truncate(from int64) {
	w.remove(func(r batch.Record) bool { return r.Offset >= from })
	w.end, w.cut = from, min(w.cut, from)
	w.verify(from)
	w.wait(time.Second)
}

// verify tells the ledger of a cut if it has scanned past it.
func (w *world) verify(cut int64) {
	if frontier, _ := w.Frontier(); cut < frontier {
		w.cutTasks += w.Truncate(cut)
	}
}

// losses returns what the sidecar would have counted as lost since the last call.
func (w *world) losses() Losses {
	lost := w.TakeLosses()
	lost.Offsets, w.cutTasks = lost.Offsets+w.cutTasks, 0
	return lost
}

// chunk reads up to n records from an offset.
func (w *world) chunk(from int64, n int, unmatched bool) batch.Chunk {
	c := batch.Chunk{Next: w.end}
	first := sort.Search(len(w.log), func(i int) bool { return w.log[i].Offset >= from })
	for _, r := range w.log[first:] {
		if c.Scanned == n {
			c.Next = r.Offset
			break
		}
		c.Scanned++
		if stream := w.route(r.Key); stream >= 0 || unmatched {
			c.Matches = append(c.Matches, batch.Match{Record: r, Stream: stream})
		}
	}
	return c
}

// scan reads up to n new records. If hungry, it makes room as a waiting pull would.
func (w *world) scan(n int, hungry bool) {
	if w.outOfRange(w.frontier) {
		return
	}
	c := w.chunk(w.frontier, n, false)
	for shedAt := none; !w.Append(c, false) && hungry; shedAt = w.frontier {
		if w.frontier == shedAt {
			w.Append(c, true)
			return
		}
		w.buffer.Shed()
	}
}

// catchUp does catch-up reads of n records each until none is due.
func (w *world) catchUp(n int) {
	for passes := 0; w.Thirsty(); passes++ {
		read, ok := w.BeginPass()
		if !ok {
			return
		}
		if !w.outOfRange(read.From) {
			c := w.chunk(read.From, n, read.Unmatched)
			w.reread += c.Scanned
			w.Refill(c)
		}
		w.EndPass()
		if passes > 100+2*len(w.log) {
			w.Fatalf("the ledger asks for reads without end, such as %+v for %+v, with %d of %d bytes used", read, w.needs(), w.buffer.Used(), w.cfg.Limit)
		}
	}
}

// pump reads all that a sidecar with a waiting pull would.
func (w *world) pump() {
	for w.catchUp(500); w.frontier < w.end && w.WantsScan(); w.catchUp(500) {
		w.scan(500, true)
	}
}

func (w *world) take(stream int) (work.ID, bool) {
	g, ok := w.Take(w.now, &Pull{Stream: stream, Holder: "pod"})
	return idOf(g), ok
}

func idOf(g Grant) work.ID {
	return work.ID{Offset: g.Offset, KeyHash: g.Hash, Attempt: g.Attempt, Nonce: g.Nonce}
}

func (w *world) say(verb work.Verb, id work.ID) work.Verdict {
	answer, _ := w.Settle(w.now, id, &work.Settle{Verb: verb, Reason: "failed"})
	return answer.Verdict
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	w.Tick(w.now)
}

// commit reports whether the checkpoint was stored whole.
func (w *world) commit() (exact bool, replay int64) {
	snapshot := w.Snapshot()
	fitted, metadata := snapshot.Fit(w.metadataLimit)
	w.offset, w.metadata, w.cut = fitted.Offset(), metadata, math.MaxInt64
	return len(fitted.Entries) == len(snapshot.Entries) && fitted.Frontier == snapshot.Frontier && metadata != "", w.Replay(&fitted)
}

// restart opens a new ledger from the last commit.
func (w *world) restart() {
	c, err := checkpoint.Decode(w.offset, w.metadata)
	if w.metadata == "" {
		c = checkpoint.Checkpoint{Frontier: w.offset, Epoch: -1, Patterns: w.cfg.Patterns}
	} else if err != nil {
		w.Fatalf("the checkpoint %q does not open: %v", w.metadata, err)
	}
	w.buffer = NewBuffer(w.cfg)
	w.Ledger = w.buffer.Restore(w.now, &c)
	w.verify(w.cut)
}

// audit compares what the ledger has counted with what it holds.
func (w *world) audit() {
	w.Helper()
	var total int64
	for _, s := range w.streams {
		var bytes int64
		running, ready, unleased := 0, 0, int64(0)
		for _, n := range s.lanes {
			bytes += laneCost + int64(len(n.key)+len(n.gaps)*gapCost)
			for i := range n.queue {
				bytes += n.queue[i].cost()
			}
			for o := n.first; o != nil; o = o.next {
				bytes += openCost + o.cost() + int64(len(o.reason))
				if o.state == checkpoint.Leased {
					running++
				} else {
					unleased++
				}
			}
			if _, may, loaded := n.turn(); may && loaded {
				ready++
			}
			if n.windowPlace == 0 && n.beyondPlace == 0 {
				w.Fatalf("lane %q is neither in the window nor beyond it", n.key)
			}
		}
		if bytes != s.bytes || running != s.running || ready != s.ready.len {
			w.Fatalf("stream %d counts %d bytes, %d running, %d ready; it holds %d, %d, %d",
				s.index, s.bytes, s.running, s.ready.len, bytes, running, ready)
		}
		if unleased != w.buffer.unleased[s.index] {
			w.Fatalf("stream %d counts %d open tasks that do not run, and has %d", s.index, w.buffer.unleased[s.index], unleased)
		}
		total += bytes
	}
	if total != w.buffer.Used() {
		w.Fatalf("the buffer counts %d bytes and holds %d", w.buffer.Used(), total)
	}
}
