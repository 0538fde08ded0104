package ledger_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/buffer"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
	"github.com/keyfan/keyfan/proxy/internal/operate"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// world is one partition's log, and a ledger with its buffer, which read it as a sidecar would.
type world struct {
	testing.TB
	cfg    ledger.Config
	route  func(key []byte) int
	now    time.Time
	log    []batch.Record
	start  int64 // retention has deleted everything below
	end    int64
	limit  int64
	fetch  int // records in one read
	buffer *buffer.Buffer
	*buffer.Partition
	*ledger.Ledger
	requests *operate.Requests

	spill int64 // its limit, from the next restart
	disk

	unsaved bool // as the effects have said
	lost    ledger.Losses
	due     int64

	version       int // of the checkpoints that it writes
	metadataLimit int
	offset        int64 // the last commit
	metadata      string
	reread        int   // records that catch-up reads have fetched
	cut           int64 // the lowest offset that the log was cut back to since that commit
	cutTasks      int64 // unfinished tasks that the ledger lost to cuts and losses has yet to return
}

var usual = ledger.Policy{Lease: time.Minute, Backoff: time.Second, MaxBackoff: time.Minute, Concurrency: 1, MaxAttempts: 3}

func newWorld(t testing.TB, limit int64, streams ...ledger.Policy) *world {
	w := &world{
		TB: t, limit: limit, fetch: 500, now: time.Unix(1_800_000_000, 0), version: 2, metadataLimit: 4096, cut: math.MaxInt64,
		cfg:   ledger.Config{Streams: streams, Patterns: 1, Rand: rand.New(rand.NewPCG(1, 2))},
		route: func([]byte) int { return 0 },
	}
	w.metadata = (&checkpoint.Checkpoint{Version: 2, Patterns: 1, Epoch: -1}).Encode()
	w.restart()
	return w
}

// produce takes KEY or KEY/FIELD. The record's headers stand for the field.
func (w *world) produce(key string, size int) {
	key, field, hasField := strings.Cut(key, "/")
	r := batch.Record{Offset: w.end, Timestamp: w.now.UnixMilli() + w.end, Value: bytes.Repeat([]byte{byte(w.end)}, size)}
	if key != "-" {
		r.Key = []byte(key)
	}
	if hasField {
		r.Headers = []byte(field)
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
	w.effects()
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
	if cut < w.Frontier {
		w.requests.Truncate(cut)
		w.cutTasks += w.Partition.Truncate(cut)
		w.effects()
	}
}

// losses returns what the sidecar would have counted as lost since the last call.
func (w *world) losses() ledger.Losses {
	w.effects()
	lost := w.lost
	lost.Offsets += w.cutTasks
	w.lost, w.cutTasks = ledger.Losses{}, 0
	return lost
}

// effects does what the dispatcher does after each call.
func (w *world) effects() {
	e := w.Effects(func(n *ledger.Lane) {
		w.requests.Review(n)
		w.Review(n)
	})
	w.ReviewStreams(max(w.end-w.Frontier, 0))
	w.unsaved, w.due = w.unsaved || e.Unsaved, e.Due
	w.lost.Offsets += e.Losses.Offsets
	w.lost.Unmatched += e.Losses.Unmatched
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
			c.Matches = append(c.Matches, *w.match(r))
		}
	}
	return c
}

// match sorts a record as the reader would.
func (w *world) match(r batch.Record) *batch.Match {
	m := &batch.Match{Record: r, Stream: w.route(r.Key)}
	if m.Stream >= 0 && w.cfg.Streams[m.Stream].Order != 0 {
		if m.OrderKey = r.Headers; r.Headers == nil {
			m.OrderKey = r.Key
		}
	}
	return m
}

// scan reads up to n new records. If hungry, it makes room as a waiting pull would.
func (w *world) scan(n int, hungry bool) {
	if w.outOfRange(w.Frontier) {
		return
	}
	for c := w.chunk(w.Frontier, n, false); !w.Append(c) && hungry; {
		w.effects()
		if !w.MakeRoom(w.now, buffer.Workers{Starving: true}) {
			w.runDisk()
		}
	}
	w.effects()
}

// catchUp does catch-up reads of n records each until none is due.
func (w *world) catchUp(n int) {
	w.runDisk()
	for passes := 0; w.WantsRead(); passes++ {
		read, ok := w.BeginRead()
		if w.runDisk(); !ok {
			return
		}
		if !w.outOfRange(read.From) {
			c := w.chunk(read.From, n, read.Unmatched)
			w.reread += c.Scanned
			w.refill(c)
		}
		w.EndRead()
		w.runDisk()
		if passes > 100+2*len(w.log) {
			w.Fatalf("the ledger asks for reads without end, such as %+v, with %d of %d bytes used", read, w.buffer.Used(), w.limit)
		}
	}
}

func (w *world) refill(c batch.Chunk) bool {
	for {
		more, full := w.Refill(c)
		if !full {
			return more
		}
		w.runDisk()
	}
}

// pump reads all that a sidecar with a waiting pull would.
func (w *world) pump() {
	for w.catchUp(w.fetch); w.Frontier < w.end && w.WantsScan(); w.catchUp(w.fetch) {
		w.scan(500, true)
	}
}

func (w *world) take(stream int) (work.ID, bool) {
	g, ok := w.takeBy(&pull{stream: stream})
	return idOf(g), ok
}

type pull struct {
	ledger.Pull
	stream int
	rest   []grant // of the last run, after its first
}

func (w *world) takeBy(p *pull) (grant, bool) {
	defer w.effects()
	if p.Gate == nil {
		p.Gate = func(n *ledger.Lane, _ block.Task, _ bool, now time.Time) (time.Time, bool) {
			return w.buffer.Gate(n, now)
		}
	}
	if book := w.buffer.Book; p.Key != nil && !book.Indexed {
		book.IndexKeys([]*ledger.Ledger{w.Ledger})
	}
	s := w.Streams[p.stream]
	p.MaySeek, p.rest = w.buffer.MaySeek(), nil
	first, ok := s.Take(w.now, &p.Pull)
	for g, more := s.TakeNext(w.now, &p.Pull); more; g, more = s.TakeNext(w.now, &p.Pull) {
		p.rest = append(p.rest, decoded(g))
	}
	if !ok {
		return grant{}, false
	}
	return decoded(first), true
}

// grant is a ledger.Grant with its record decoded.
type grant struct {
	batch.Record
	OrderKey    []byte
	Hash, Nonce uint64
	Attempt     int32
	Lease       time.Duration
}

func decoded(g ledger.Grant) grant {
	return grant{g.Record(), g.OrderKey(), g.Hash(), g.Nonce, g.Attempt, g.Lease}
}

func idOf(g grant) work.ID {
	return work.ID{Offset: g.Offset, KeyHash: g.Hash, Attempt: g.Attempt, Nonce: g.Nonce}
}

func (w *world) say(verb work.Verb, id work.ID) work.Verdict {
	defer w.effects()
	return w.Settle(w.now, id, &work.Settle{Verb: verb, Reason: "failed"}).Verdict
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	w.Tick(w.now)
	w.effects()
}

// commit reports whether the checkpoint was stored whole.
func (w *world) commit() (exact bool, replay int64) {
	w.buffer.Book.Format.Version = w.version
	snapshot := w.Snapshot(w.now)
	fitted, metadata := snapshot.Fit(w.metadataLimit)
	w.offset, w.metadata, w.cut = fitted.Offset(), metadata, math.MaxInt64
	defer w.effects()
	defer w.requests.Prune()
	defer w.Committed(&fitted)
	exact = len(fitted.Entries) == len(snapshot.Entries) && fitted.Frontier == snapshot.Frontier && metadata != "" &&
		slices.EqualFunc(fitted.Streams, snapshot.Streams, func(a, b checkpoint.Stream) bool { return a.Tail == b.Tail })
	if w.version == 1 {
		exact = exact && w.buffer.Book.LanesAhead == 0 && !slices.ContainsFunc(snapshot.Entries, func(e checkpoint.Entry) bool { return e.Through != 0 })
	}
	return exact, w.Replay(&fitted)
}

// restart opens a new ledger from the last commit.
func (w *world) restart() {
	c, err := checkpoint.Decode(w.offset, w.metadata)
	if w.metadata == "" {
		c = checkpoint.Checkpoint{Frontier: w.offset, Epoch: -1, Patterns: w.cfg.Patterns}
	} else if err != nil {
		w.Fatalf("the checkpoint %q does not open: %v", w.metadata, err)
	}
	w.buffer = buffer.New(w.cfg, w.limit)
	w.buffer.SetSpillLimit(w.spill)
	w.buffer.Book.Format = ledger.Format{Version: w.version, Room: w.metadataLimit}
	w.disk = disk{fails: w.fails, stored: map[*[]byte]bool{}}
	w.Partition = w.buffer.Open(w.now, &c)
	w.Ledger = w.Partition.Ledger
	w.requests = operate.New(w.Ledger)
	w.effects()
	w.verify(w.cut)
}

func (w *world) audit() {
	w.Helper()
	if err := w.Audit(); err != nil {
		w.Fatal(err)
	}
}
