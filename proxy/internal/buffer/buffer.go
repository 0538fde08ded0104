// Package buffer decides which of the ledgers' tasks are in memory: when the scan
// waits for room, what is spilled to disk or parked in Kafka, and what is read back
// next. It is pure. Nothing that it does changes what is unfinished. Its
// thresholds are in rules.go.
package buffer

import (
	"time"

	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/collection"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// Buffer is the memory that a sidecar's ledgers share.
type Buffer struct {
	Book        *ledger.Book
	WriterStuck bool // as SetWriterStuck last said

	rules
	store      *block.Store
	partitions collection.Ring[*Partition]

	spillLimit int64 // 0 while there is no spill to write to
	refusedAt  int64 // what the spill held when tasks last had to be parked for want of room in it
	// By stream, the cursors that want something from the spill, in the order that they came to.
	stalled, runningLow []collection.Ring[*cursor]
	newlyHungry         bool
	shedAgain           time.Time // no sooner does a stalled cursor cause a Shed

	wait wait
	lag  int64 // the sum of the partitions'
}

// Partition is the buffer's side of one ledger.
type Partition struct {
	Ledger *ledger.Ledger

	buffer *Buffer
	link   collection.Link[*Partition]

	rests  []cursor                              // by stream
	lanes  collection.Map[*ledger.Lane, *cursor] // the lanes that lack records
	behind collection.Ring[*cursor]              // the same cursors, in a fixed order
	due    collection.Ring[*cursor]              // those of them that want a read

	read  *read // the catch-up read under way
	reads int
	// closing holds the scan for one read. The last fell short of the frontier
	// only because the scan moved meanwhile, and so might every other.
	closing bool
	shedAt  int64 // the offset for which room was last made, or block.None

	lag int64 // the offsets left to scan, if scanning on could bring a key its turn
}

// New returns a buffer of limit bytes, with a book that has no ledgers yet.
func New(cfg ledger.Config, limit int64) *Buffer {
	b := &Buffer{rules: rulesFor(limit), refusedAt: block.None}
	b.store = block.NewStore(len(cfg.Streams), b.blockSize(), b.reserve)
	b.stalled = make([]collection.Ring[*cursor], len(cfg.Streams))
	b.runningLow = make([]collection.Ring[*cursor], len(cfg.Streams))
	b.Book = ledger.NewBook(cfg, b.store)
	return b
}

// Open restores a partition's ledger. Show Review each lane that its Effects name.
func (b *Buffer) Open(now time.Time, c *checkpoint.Checkpoint) *Partition {
	p := &Partition{Ledger: b.Book.Restore(now, c), buffer: b, shedAt: block.None}
	for _, s := range p.Ledger.Streams {
		p.rests = append(p.rests, cursor{partition: p, stream: s, list: &s.Rest})
	}
	for i := range p.rests {
		p.rests[i].hungry.Item = &p.rests[i]
	}
	p.link.Item = p
	b.partitions.Set(&p.link, true)
	return p
}

// Close gives back all that a partition holds. Take its ledger's Effects a last time.
func (p *Partition) Close() {
	p.Truncate(0)
	p.ReviewStreams(0)
	p.buffer.partitions.Set(&p.link, false)
}

// Truncate is the ledger's, and ends the read under way.
func (p *Partition) Truncate(from int64) (lost int64) {
	p.EndRead()
	return p.Ledger.Truncate(from)
}

// SetLimit changes the limit, and parks work that is over it.
func (b *Buffer) SetLimit(bytes int64) {
	if b.rules = rulesFor(bytes); b.Used() > bytes {
		b.Shed()
	}
}

// SetWriterStuck says whether dead letters cannot be written. While that is so,
// dying tasks may be dropped from memory, and are not read again.
func (b *Buffer) SetWriterStuck(stuck bool) {
	b.WriterStuck = stuck
	b.reviewAll()
}

func (b *Buffer) reviewAll() {
	for p := range b.partitions.All() {
		p.reviewAll()
	}
}

// Used is the bytes in use.
func (b *Buffer) Used() int64 { return b.store.Budget.Used() + b.unbudgeted() }

func (b *Buffer) unbudgeted() int64 { return b.store.Writing + b.store.Absent + cost(&b.Book.Usage) }

func cost(u *ledger.Usage) int64 { return u.Lanes*laneCost + u.Tasks*taskCost + u.Text }

// free is what a stream may still load if the buffer is to stay within limit.
func (b *Buffer) free(s *ledger.Stream, limit int64) int64 {
	return b.store.Budget.Room(s.Index, limit-b.unbudgeted())
}

// freeForLanes is what a stream may still take for bookkeeping.
func (b *Buffer) freeForLanes(s *ledger.Stream) int64 {
	return max(b.bookkeeping-cost(&b.Book.Usage), b.reserve/int64(len(b.Book.Streams))-cost(&s.Usage), 0)
}

// MaySeek reports whether there is room for another lane to go ahead; see ledger.Stream.Seek.
func (b *Buffer) MaySeek() bool { return int64(b.Book.LanesAhead)*laneCost < b.ahead }

// Gate is a ledger.Gate. An open task cannot be parked, so once a stream's failed
// tasks have their share of the buffer, a failing key must not open more.
func (b *Buffer) Gate(n *ledger.Lane, now time.Time) (until time.Time, busy bool) {
	s := n.Stream
	if n.Resting == 0 || s.Usage.Tasks-s.Running < max(b.failed/taskCost/int64(len(b.Book.Streams)), ledger.MaxResting) {
		return time.Time{}, false
	}
	if again, _ := n.Turn(); again != nil {
		return time.Time{}, false
	}
	return now.Add(failingHold), false
}
