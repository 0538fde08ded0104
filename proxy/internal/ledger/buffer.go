package ledger

import (
	"math/rand/v2"
	"slices"

	"github.com/keyfan/keyfan/backpressure"
	"github.com/keyfan/keyfan/internal/status"
)

// Config is what all ledgers of a sidecar share.
type Config struct {
	Streams     []Policy
	Patterns    uint32 // the filter's fingerprint
	Limit       int64  // bytes for tasks and lanes
	DeadLetters bool   // whether there is a dead-letter topic
	Rand        *rand.Rand
}

// Buffer is the memory that the ledgers share, and decides who gives some up.
type Buffer struct {
	cfg     Config
	ledgers []*Ledger

	// Records can be dropped and read again; the books (lanes and open tasks)
	// mostly cannot, so they get half of the limit at most.
	records, books *backpressure.Budget
	cursors        int     // parked lanes, as last counted
	unleased       []int64 // by stream: the open tasks that are not running
	spare          spares

	// Outcomes counts by stream.
	Outcomes []status.Outcomes
	// WriterStuck is set by the owner while dead letters cannot be written.
	WriterStuck bool
}

// NewBuffer returns a buffer without ledgers.
func NewBuffer(cfg Config) *Buffer {
	reserve := min(cfg.Limit/8, 2<<20)
	return &Buffer{
		cfg:      cfg,
		records:  backpressure.NewBudget(len(cfg.Streams), reserve),
		books:    backpressure.NewBudget(len(cfg.Streams), reserve),
		unleased: make([]int64, len(cfg.Streams)),
		Outcomes: make([]status.Outcomes, len(cfg.Streams)),
	}
}

// SetLimit changes the limit, and parks work that is over it.
func (b *Buffer) SetLimit(bytes int64) {
	if b.cfg.Limit = bytes; b.Used() > bytes {
		b.Shed()
	}
}

// Used is the bytes in use.
func (b *Buffer) Used() int64 { return b.records.Used() + b.books.Used() }

// Spacious reports whether enough is free to make resuming a scan worthwhile.
func (b *Buffer) Spacious() bool {
	return b.Used() <= b.eighths(7) && b.books.Used() <= b.eighths(7)/2
}

func (b *Buffer) eighths(n int64) int64 { return b.cfg.Limit / 8 * n }

// room is what a stream may still load if the buffer is to stay within limit.
// With newLane, the books must have room too.
func (b *Buffer) room(s *stream, limit int64, newLane bool) int64 {
	room := b.records.Room(s.index, limit-b.books.Used())
	if newLane {
		return min(room, b.books.Room(s.index, b.cfg.Limit/2))
	}
	return room
}

// overrun reports whether a stream's failed tasks have their share of the books.
func (b *Buffer) overrun(s *stream) bool {
	return b.unleased[s.index] >= max(b.cfg.Limit/16/openCost/int64(len(b.unleased)), maxResting)
}

// allowance is how much one refill gives a parked lane or stream.
func (b *Buffer) allowance() int64 { return b.cfg.Limit / 2 / int64(max(b.cursors, 1)) }

func (l *Ledger) charge(s *stream, records, books int64) {
	l.buffer.records.Add(s.index, records)
	l.buffer.books.Add(s.index, books)
	s.bytes += records + books
}

// Close gives back all that a ledger holds. It must not be used again.
func (l *Ledger) Close() {
	l.Truncate(0)
	l.buffer.ledgers = slices.DeleteFunc(l.buffer.ledgers, func(each *Ledger) bool { return each == l })
}

// Shed parks work, the largest holder's first, until a quarter of the buffer
// is free or nothing more can be parked.
func (b *Buffer) Shed() {
	spent := map[*stream]bool{}
	for {
		full := b.Used() > b.eighths(6)
		if !full && b.books.Used() <= b.eighths(3) {
			return
		}
		var owner *Ledger
		var largest *stream
		for _, l := range b.ledgers {
			for _, s := range l.streams {
				if !spent[s] && (largest == nil || s.bytes > largest.bytes) {
					owner, largest = l, s
				}
			}
		}
		if largest == nil {
			return
		}
		before := largest.bytes
		owner.shed(largest, full)
		spent[largest] = largest.bytes >= before
	}
}
