// Package ledger knows what is unfinished on the owned partitions. It is a pure
// state machine: records, pulls, verdicts and the time go in, and what must be
// done about them comes out of Effects. A method is either a query, which changes
// nothing, or a verb. Exported fields are for reading.
//
// A matching record is in exactly one of these places until it is finished:
//
//   - open: it has been handed out, and is ready, leased, retrying or dying
//     (span.go has those that a new owner has yet to read);
//   - waiting in its lane, below its stream's horizon (ahead.go has the exception);
//   - in its stream's rest, from the horizon on;
//   - at or past the frontier, not yet scanned.
//
// A lane starts its tasks in offset order, so one offset describes all that it
// has not started. That is what keeps a checkpoint small.
//
// Package buffer decides which of these tasks are in memory.
package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/collection"
)

// Ledger is the unfinished work of one partition.
type Ledger struct {
	Streams []*Stream

	Frontier int64 // exclusive: the scan has dealt with everything below
	Epoch    int32 // leader epoch of the last batch scanned, or -1
	Spanned  int64 // the recent offsets among which each stream's Matched was counted

	// ListedEnd is the offset (exclusive) below which lie the tasks that the
	// checkpoint listed singly.
	ListedEnd int64
	// Repatterned is the streams whose records may not be those of the checkpoint's, as
	// that came from other patterns. Each stands in for all the streams that were changed.
	Repatterned []*Stream
	// Unsorted counts the open tasks from other patterns or another order_by. Nothing
	// is leased until they have been read, and their streams and lanes are known.
	Unsorted int
	resorted bool // there were some

	renumbered bool // the checkpoint's streams may have had other indexes

	book     *Book
	topic    [16]byte
	opened   time.Time
	inWindow int // lanes, of all streams

	resumingLanes    int
	term, formerTerm uint8 // of the marks that it gives, and of the checkpoint that it opened
	committed        int64 // the offset that Kafka has

	open   collection.Map[int64, *Task]
	timers collection.Heap[*Task] // leased and retrying tasks, by when they are due
	held   collection.Heap[*Lane] // lanes that a limit holds back, by until when
	dying  collection.Heap[*Task] // loaded and not yet given to the writer, by offset

	// listed holds the offsets below ListedEnd that are open or finished. If the
	// checkpoint was coarse, a tail covers them as well.
	listed map[int64]bool
	// lastLease tells a repeated ack from a superseded one: it has the nonce
	// that finished each recent task with more than one lease.
	lastLease *simplelru.LRU[int64, uint64]

	lostFrom, lostTo int64 // the offsets that were last counted as lost; lostTo is exclusive

	arrivals arrivals

	effects Effects
	changed collection.Ring[*Lane]
	touched collection.Link[*Ledger]
}

// Stream is one stream's share of a partition.
type Stream struct {
	*Totals
	Ledger *Ledger

	// Window is the lanes that have an open or a waiting task. A checkpoint lists them.
	Window collection.Ring[*Lane]
	// Rest is the tasks from the horizon on. One offset in a checkpoint covers them.
	Rest    block.List
	Waiting block.Account // sums up Rest and the lanes' lists

	Open    [checkpoint.Tail]int64 // counts its open tasks, by state
	Demand  int64                  // how many more tasks could run at once
	Matched int64                  // among the last Spanned offsets

	lanes     collection.Map[uint64, *Lane] // those of Window, and those of the loaded part of Rest
	ready     collection.Ring[*Lane]        // those that can start a task now, in turn
	ahead     collection.Ring[*Lane]        // those that Seek put ahead, by until when
	untouched int64                         // inclusive: no task from here on has been started, but in lanes ahead
	unsorted  int                           // its share of Ledger.Unsorted
	inSpans   int64                         // tasks
	cramped   bool                          // a lane waits for room; see sync.go
	finished  checkpoint.Tally

	turnsWarm, restWarm int // how many more are in the CPU's cache; see warm.go
}

// Lane returns the lane of a hash, or nil.
func (s *Stream) Lane(hash uint64) *Lane { return s.lanes.Get(hash) }

// lanesByHash lists all its lanes, in an order that a seeded test can repeat.
func (s *Stream) lanesByHash() []*Lane {
	return slices.SortedFunc(s.lanes.Values, func(a, b *Lane) int { return cmp.Compare(a.Hash, b.Hash) })
}

// Task returns the open task at an offset, or nil.
func (l *Ledger) Task(offset int64) *Task { return l.open.Get(offset) }

// Backlog counts the unfinished tasks below the frontier.
func (s *Stream) Backlog() int64 {
	tasks := s.Waiting.Held + max(s.Waiting.Parked, 0)
	for _, open := range s.Open {
		tasks += open
	}
	return tasks
}

// SetTopic gives the topic's id, which it lacked when the ledger was restored.
func (l *Ledger) SetTopic(id [16]byte) {
	l.topic = id
	l.unsave()
}

// Idle reports whether everything below the frontier is finished.
func (l *Ledger) Idle() bool {
	for _, s := range l.Streams {
		if s.Window.Len() > 0 || !s.Rest.Empty() {
			return false
		}
	}
	return true
}
