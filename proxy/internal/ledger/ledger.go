// Package ledger keeps the unfinished work of the owned partitions. It is a
// pure state machine: it does no I/O, has no clock and takes no locks. Its one
// owner passes in records, pulls, verdicts and the time, and asks what to
// read, write and commit.
//
// A matching record is in exactly one of these places until it is finished:
//
//   - open: it has been handed out, and may be leased, retrying or dying;
//   - in its lane's queue, in memory;
//   - in its lane's parked range, in Kafka only;
//   - at or past its stream's tail, or the frontier, in Kafka only.
//
// A lane starts its tasks in offset order, so one offset describes all that it
// has not started. That is what keeps a checkpoint small.
package ledger

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

const none = checkpoint.None

// Policy is how the tasks of a stream are run.
type Policy struct {
	Lease, MaxRun       time.Duration // MaxRun 0 is no limit
	Backoff, MaxBackoff time.Duration
	Concurrency         int // per lane; 0 is no limit
	MaxAttempts         int // 0 retries for ever
}

// Ledger is the unfinished work of one partition.
type Ledger struct {
	buffer  *Buffer
	topic   [16]byte
	streams []*stream

	frontier int64 // exclusive: the scan has dealt with everything below
	epoch    int32 // leader epoch of the last batch scanned, or -1
	spanned  int64 // the offsets in which the streams' recent matches were counted

	open     map[int64]*openTask
	mostOpen int
	timers   queue[*openTask] // leased and retrying tasks, by when they are due
	held     queue[*lane]     // lanes that a limit holds back, by until when
	dying    queue[*openTask] // loaded and not yet given to the writer, by offset

	// restored holds the offsets of the tasks that the checkpoint listed singly,
	// each now open or finished. If it was coarse, a tail covers them as well.
	restored    map[int64]struct{}
	restoredEnd int64 // exclusive: no task from a checkpoint lies at or past it
	// lastLease tells a repeated ack from a superseded one: it has the nonce
	// that finished each recent task with more than one lease.
	lastLease *simplelru.LRU[int64, uint64]

	// repatterned is set if the checkpoint came from other patterns. Nothing is
	// leased until the unsorted open tasks have been read and their streams known.
	repatterned bool
	unsorted    int

	// skips holds, by key hash, the operators' skips that may cover tasks yet to be read.
	skips map[uint64]*skipRule

	pass    *pass // the catch-up read under way
	passes  int
	thirsty bool // something may be due for a catch-up read
	// closing holds the scan for one pass. The last fell short of the frontier
	// only because the scan moved meanwhile, and so might every other.
	closing bool

	version uint64
	losses  Losses
}

// Losses counts unfinished work that can no longer be delivered.
type Losses struct {
	Offsets   int64 // deleted by Kafka
	Unmatched int64 // tasks that the patterns no longer take
}

// stream is one stream's share of a partition.
type stream struct {
	index int
	*Policy
	lanes     map[uint64]*lane
	mostLanes int

	// Only tasks below the horizon may start. The lanes with work below it are
	// the window, which a checkpoint lists; one tail covers all the rest.
	horizon int64
	window  []*lane
	beyond  queue[*lane] // lanes whose next unstarted task is at or past the horizon
	ready   ring         // lanes that can start a task now, in turn

	untouched int64 // no task from here on has been started

	// tail is where the stream as a whole is parked (inclusive), or none.
	tail int64
	cursor

	parked    int64 // tasks below the frontier that are in Kafka only
	estimated bool  // parked is not an exact count
	running   int
	bytes     int64 // what it holds of the buffer
	matched   int64 // among the last spanned offsets
	finished  tally
}

// cursor is the state of catching up on a parked lane or stream.
type cursor struct {
	reading bool  // the pass under way has given it every record so far
	credit  int64 // bytes still to load in this refill
	served  int   // the pass that last moved it
	stamp   int64 // timestamp of about the oldest parked task, or 0
}

// Version changes whenever the checkpoint may have.
func (l *Ledger) Version() uint64 { return l.version }

// Frontier is the next offset to scan, and the leader epoch of the batch before it.
func (l *Ledger) Frontier() (offset int64, epoch int32) { return l.frontier, l.epoch }

// Running counts a stream's leased tasks.
func (l *Ledger) Running(stream int) int { return l.streams[stream].running }

// RunningWhere counts the leased tasks of the keys that match.
func (l *Ledger) RunningWhere(match func(hash uint64, key string) bool) (tasks int) {
	for _, s := range l.streams {
		for _, n := range s.window {
			if n.running > 0 && n.named && match(n.hash, n.key) {
				tasks += n.running
			}
		}
	}
	return tasks
}

// Idle reports whether everything below the frontier is finished.
func (l *Ledger) Idle() bool {
	for _, s := range l.streams {
		if len(s.lanes) > 0 || s.tail != none {
			return false
		}
	}
	return true
}

// TakeLosses returns what was lost since the last call.
func (l *Ledger) TakeLosses() Losses {
	losses := l.losses
	l.losses = Losses{}
	return losses
}

// position is the offset below which the stream's lanes account for all of it.
func (l *Ledger) position(s *stream) int64 {
	if s.tail != none {
		return s.tail
	}
	return l.frontier
}
