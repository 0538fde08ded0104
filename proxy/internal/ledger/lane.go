package ledger

import (
	"cmp"
	"slices"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// maxResting stops a lane from starting new tasks while so many of them wait
// for a retry or for the dead-letter topic.
const maxResting = 1000

// lane is the unfinished work of one key. Keys that share a hash share a lane.
type lane struct {
	stream *stream
	hash   uint64
	key    string
	named  bool // key is known: a record of the lane has been read

	first, last *openTask   // its open tasks, by offset
	again       []*openTask // those of them that are ready, by offset
	running     int         // those that are leased
	resting     int         // those that are retrying or dying

	queue   []task // not started, by offset
	backing []task // the array that queue moves along in, or nil
	bytes   int64  // the cost of queue
	front   int64  // the offset of queue[0], which is seldom in the CPU's cache

	// Its records in [tail, end) follow the queue and are in Kafka only.
	tail, end int64
	count     int64 // how many those are, or 0 if unknown
	gaps      []gap
	cursor
	flowing bool // it has started a task since it was last parked
	claimed bool // a worker is waiting to claim one of the parked tasks

	beyondAt  int64 // unstarted, as stream.beyond last saw it
	heldUntil int64
	heldBusy  bool // or until one of its leases ends
	skip      *skipRule

	before, after                       *lane // in stream.ready
	windowPlace, beyondPlace, heldPlace int32
}

func (l *Ledger) laneOf(s *stream, hash uint64) *lane {
	n := s.lanes[hash]
	if n == nil {
		n = &lane{stream: s, hash: hash}
		s.lanes[hash] = n
		l.charge(s, 0, laneCost)
	}
	return n
}

func (l *Ledger) name(n *lane, key []byte) {
	if !n.named {
		n.key, n.named = string(key), true
		l.charge(n.stream, 0, int64(len(key)))
	}
}

// enqueue adds a task at the back. A queue that has come to the end of its array
// moves to the front again, where it would fill a fair part of it.
func (n *lane) enqueue(t task) {
	if length, room := len(n.queue), cap(n.backing); length == cap(n.queue) {
		if room/4 <= length && length < room*3/4 {
			copy(n.backing[:length], n.queue)
			clear(n.backing[length:room])
			n.queue = n.backing[:length]
		} else {
			n.queue = slices.Grow(n.queue, 1)
			n.backing = n.queue
		}
	}
	n.queue = append(n.queue, t)
}

func (n *lane) linkAfter(o *openTask) **openTask {
	if o == nil {
		return &n.first
	}
	return &o.next
}

func (n *lane) linkBefore(o *openTask) **openTask {
	if o == nil {
		return &n.last
	}
	return &o.prev
}

func (n *lane) parked() bool { return n.tail < n.end }

func (n *lane) parks(offset int64) bool { return n.tail <= offset && offset < n.end }

// unstarted is the offset from which the lane has started nothing, or none.
func (n *lane) unstarted() int64 {
	switch {
	case len(n.queue) > 0:
		return n.front
	case n.parked():
		return n.tail
	}
	return none
}

// search finds an offset's index in the queue.
func (n *lane) search(offset int64) (int, bool) {
	return slices.BinarySearchFunc(n.queue, offset, func(t task, offset int64) int {
		return cmp.Compare(t.offset, offset)
	})
}

func (n *lane) concurrency() int {
	if n.hash == checkpoint.NoKey {
		return 0
	}
	return n.stream.Concurrency
}

// hasSlot reports whether its concurrency lets one more task run. In strict
// order, a task that waits for its retry keeps the slot.
func (n *lane) hasSlot() bool {
	limit := n.concurrency()
	if limit == 1 {
		return n.running+n.resting == 0
	}
	return limit == 0 || n.running < limit
}

// turn says whether the lane may start a task now, and whether it has that
// task in memory. The task is again, or else the first of the queue.
func (n *lane) turn() (again *openTask, may, loaded bool) {
	if n.heldPlace != 0 || !n.hasSlot() {
		return nil, false, false
	}
	next := n.unstarted()
	if len(n.again) > 0 && (next == none || n.again[0].offset <= next || n.concurrency() != 1) {
		return n.again[0], true, n.again[0].loaded()
	}
	may = next != none && next < n.stream.horizon && n.resting < maxResting && n.skip == nil
	return nil, may, may && len(n.queue) > 0
}

// update files a lane where its state says that it belongs. It follows every
// change to a lane, and deletes the lane once it is empty.
func (l *Ledger) update(n *lane) {
	s := n.stream
	if len(n.gaps) > 0 {
		l.jumpGaps(n)
	}
	if n.skip != nil {
		l.applySkip(n)
	}
	next := n.unstarted()
	empty := n.first == nil && next == none
	_, may, loaded := n.turn()
	n.beyondAt = next
	s.beyond.set(n, next != none && next >= s.horizon)
	s.setInWindow(n, n.first != nil || next != none && next < s.horizon)
	s.ready.set(n, may && loaded)
	if !empty {
		l.thirsty = l.thirsty || may && !loaded || n.parked() && l.due(n) != notDue
	} else if s.lanes[n.hash] == n {
		l.held.set(n, false)
		drop(&s.lanes, n.hash, &s.mostLanes)
		l.charge(s, 0, -laneCost-int64(len(n.key)))
	}
}
