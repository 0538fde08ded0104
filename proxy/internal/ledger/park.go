package ledger

import (
	"cmp"
	"slices"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// shed drops part of a stream from memory, but never a task that a worker
// could take now: that would only be read again at once. Without records set,
// it is the books that are full, and only parking whole lanes helps.
func (l *Ledger) shed(s *stream, records bool) {
	l.widen(s)
	var largest *lane
	for _, n := range s.lanes {
		if largest == nil || n.bytes > largest.bytes || n.bytes == largest.bytes && n.hash < largest.hash {
			largest = n
		}
	}
	switch {
	case largest == nil:
	case records && largest.bytes >= s.bytes/8 && len(largest.queue) > 1:
		l.parkLane(largest, len(largest.queue)/2)
	case s.beyond.Len() > 0:
		// The window is full, so the lanes beyond it must wait in any case.
		starts := make([]int64, s.beyond.Len())
		for i, n := range s.beyond.items {
			starts[i] = n.beyondAt
		}
		slices.Sort(starts)
		l.parkStream(s, starts[len(starts)/2])
	case records:
		l.thin(s)
	}
}

// thin frees up to half of a stream, from blocked lanes before ready ones and
// from large before small.
func (l *Ledger) thin(s *stream) {
	lanes := slices.Clone(s.window)
	slices.SortFunc(lanes, func(a, b *lane) int {
		if ready := a.after != nil; ready != (b.after != nil) {
			if ready {
				return 1
			}
			return -1
		}
		return cmp.Compare(b.bytes, a.bytes)
	})
	goal := s.bytes / 2
	for _, n := range lanes {
		if s.bytes <= goal {
			return
		}
		keep := len(n.queue) / 2
		if n.after != nil || n.skip != nil {
			keep = max(keep, 1)
		} else if n.resting > 0 {
			keep = 0
		}
		for o := n.first; o != nil; o = o.next {
			wanted := o.state == checkpoint.Ready && n.after != nil ||
				o.state == checkpoint.Dying && (o.writing || !l.buffer.WriterStuck)
			if o.loaded() && !wanted {
				l.charge(s, -o.cost(), 0)
				o.data = nil
				l.dying.set(o, false)
			}
		}
		l.parkLane(n, keep)
	}
}

// parkLane leaves all but the first keep tasks of a lane's queue in Kafka.
func (l *Ledger) parkLane(n *lane, keep int) {
	if keep < len(n.queue) {
		first, last := n.queue[keep], n.queue[len(n.queue)-1]
		if n.parked() {
			l.noteGap(n, last.offset+1, n.tail)
		} else {
			n.end, n.count = last.offset+1, 0
		}
		for i := keep + 1; i < len(n.queue); i++ {
			l.noteGap(n, n.queue[i-1].offset+1, n.queue[i].offset)
		}
		n.tail, n.cursor, n.flowing = first.offset, cursor{stamp: first.timestamp}, false
		dropped := l.dropQueue(n, keep)
		n.count += dropped
		n.stream.parked += dropped
	}
	l.update(n)
}

// parkStream leaves everything of a stream from an offset on in Kafka. Nothing
// from there on may have been started.
func (l *Ledger) parkStream(s *stream, from int64) {
	s.tail, s.cursor = from, cursor{stamp: s.stamp}
	for _, n := range s.sortedLanes() {
		if len(n.queue) > 0 && n.queue[0].offset == from {
			s.stamp = n.queue[0].timestamp
		}
		s.parked += l.clip(n, from)
		l.update(n)
	}
	l.version++
}

// sortedLanes lists a stream's lanes in an order that does not depend on chance.
func (s *stream) sortedLanes() []*lane {
	lanes := slices.Clone(s.window)
	for _, n := range s.beyond.items {
		if n.windowPlace == 0 {
			lanes = append(lanes, n)
		}
	}
	return lanes
}

// clip makes a lane forget its unstarted tasks from an offset on, and counts
// those that were in memory.
func (l *Ledger) clip(n *lane, from int64) int64 {
	if n.parked() && n.end > from {
		n.count = int64(float64(n.count) * float64(max(from-n.tail, 0)) / float64(n.end-n.tail))
		n.end = from
	}
	keep, _ := n.search(from)
	return l.dropQueue(n, keep)
}

func (l *Ledger) dropQueue(n *lane, keep int) int64 {
	dropped := n.queue[keep:]
	if len(dropped) == 0 {
		return 0
	}
	var bytes int64
	for i := range dropped {
		bytes += dropped[i].cost()
	}
	n.queue, n.backing = append([]task(nil), n.queue[:keep]...), nil
	n.bytes -= bytes
	l.charge(n.stream, -bytes, 0)
	return int64(len(dropped))
}
