// Package block holds waiting tasks as lists of blocks of encoded records.
// It is pure, and decides nothing: package buffer says what stays in memory,
// what goes to the spill, and what is left in Kafka.
//
// Bytes that were written to a block never change, and the garbage collector
// frees the block. So a record that was handed out stays valid for as long as
// anybody reads it.
package block

import (
	"slices"

	"github.com/keyfan/keyfan/backpressure"
)

// Store makes blocks, and counts their bytes by stream.
type Store struct {
	// Budget is charged for the whole of each block that holds a task.
	Budget *backpressure.Budget
	// These count the lists that have such a part.
	ParkedLists, SpilledLists int

	OnDisk  int64 // the pages of all extents, written or not, in bytes
	Writing int64 // the bytes that are not written yet, and so still in memory
	// Absent is the memory that remembers the tasks that are not in it, and Index the part for
	// extents. It is not in Budget, where it could use up a stream's reserve and keep it from loading any.
	Absent, Index int64
	// The disk's owner takes these away: the extents that got tasks to write, and
	// the Refs that no extent has any more.
	Unwritten []*Extent
	Unused    []any

	size   int      // of a full block
	shared []*block // by stream: where short lists put their next record
	waste  int64    // the bytes of the charged blocks that no task has
}

type block struct {
	data   []byte
	live   int // the bytes of the tasks in it
	store  *Store
	stream int
	own    bool // only one list writes to it
}

// blockCost is what a block takes besides its data, and spanCost what a list
// takes for each run of its records.
const (
	blockCost = 64
	spanCost  = 24
)

// NewStore returns a store whose full blocks have size bytes. The streams divide
// reserve bytes among them; see backpressure.Budget.
func NewStore(streams, size int, reserve int64) *Store {
	return &Store{Budget: backpressure.NewBudget(streams, reserve), size: size, shared: make([]*block, streams)}
}

// Waste is about how many bytes compacting every list and task would free.
func (s *Store) Waste() int64 { return s.waste }

func (s *Store) newBlock(stream, size int, own bool) *block {
	return &block{data: slices.Grow([]byte(nil), size), store: s, stream: stream, own: own}
}

// blockFor returns a block that has room for size bytes, and may hold other lists' too.
func (s *Store) blockFor(stream, size int) *block {
	if size > s.size/3 {
		return s.newBlock(stream, size, false)
	}
	if b := s.shared[stream]; b == nil || !b.fits(size) {
		s.shared[stream] = s.newBlock(stream, s.size/size*size, false)
	}
	return s.shared[stream]
}

func (b *block) fits(size int) bool { return len(b.data)+size <= cap(b.data) }

// use adds to the bytes of the block's tasks, or with a negative number takes away.
func (b *block) use(bytes int) {
	if b.live == 0 {
		b.charge(1)
	}
	b.live += bytes
	b.store.waste -= int64(bytes)
	if b.live == 0 {
		b.charge(-1)
	}
}

func (b *block) charge(sign int64) {
	b.store.Budget.Add(b.stream, sign*int64(cap(b.data)+blockCost))
	b.store.waste += sign * int64(cap(b.data))
}

// span is a run of whole records in a block.
type span struct {
	block    *block
	from, to int32 // to is exclusive
}

func (s span) bytes() []byte { return s.block.data[s.from:s.to] }

func (s span) size() int { return int(s.to - s.from) }

// extend takes the next size bytes of a block, for the caller to fill.
func (b *block) extend(size int) span {
	from := len(b.data)
	b.data = b.data[:from+size]
	b.use(size)
	return span{b, int32(from), int32(from + size)}
}

// moveTo copies a span to the end of a block, and releases it.
func (s span) moveTo(b *block) span {
	moved := b.extend(s.size())
	copy(moved.bytes(), s.bytes())
	s.block.use(-s.size())
	return moved
}

// compacted moves a span out of its block if an eighth of that is waste.
func (s span) compacted() span {
	b := s.block
	if b.live >= cap(b.data)/8*7 || b == b.store.shared[b.stream] || b.live == len(b.data) && !b.own {
		return s
	}
	return s.moveTo(b.store.blockFor(b.stream, s.size()))
}
