package ledger

import (
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// matchSpan is about how many recent offsets the match ratio is taken over.
const matchSpan = 1 << 18

// Append takes in what the scan found from the frontier on. Where the buffer
// has no room for a record, it stops there and returns false; with force it
// parks the record's lane or stream and goes on.
func (l *Ledger) Append(c batch.Chunk, force bool) bool {
	for i := range c.Matches {
		m := &c.Matches[i]
		if m.Offset < l.frontier {
			continue
		}
		s := l.streams[m.Stream]
		if !l.scanned(s, m, force) {
			// The chunk's epoch may be later than that of the last record taken,
			// which does no harm. An earlier one would look like a log cut back.
			l.advance(m.Offset)
			l.epoch = c.Epoch
			return false
		}
		s.matched++
		l.advance(m.Offset + 1)
	}
	if c.Next >= l.frontier {
		l.advance(c.Next)
		l.epoch = c.Epoch
	}
	return true
}

func (l *Ledger) advance(to int64) {
	if to == l.frontier {
		return
	}
	l.thirsty = l.thirsty || l.frontier < l.restoredEnd // it may pass an open task that is not loaded
	l.spanned += to - l.frontier
	l.frontier = to
	l.version++
	if l.spanned > 2*matchSpan {
		for _, s := range l.streams {
			s.matched = s.matched * matchSpan / l.spanned
		}
		l.spanned = matchSpan
	}
}

func (l *Ledger) scanned(s *stream, m *batch.Match, force bool) bool {
	if s.tail != none {
		s.parked++
		return true
	}
	if l.known(m) {
		return true
	}
	hash := checkpoint.Hash(m.Key)
	n := s.lanes[hash]
	switch {
	case n != nil && n.parked():
		l.parkAlso(n, m.Offset)
	case l.buffer.room(s, l.buffer.cfg.Limit, n == nil) > 0:
		if n == nil {
			n = l.laneOf(s, hash)
		}
		l.push(n, &m.Record)
		return true
	case !force:
		return false
	case n == nil:
		s.tail, s.cursor = m.Offset, cursor{stamp: m.Timestamp}
		l.thirsty = true
	default:
		n.tail, n.end, n.count, n.cursor = m.Offset, m.Offset+1, 1, cursor{stamp: m.Timestamp}
		l.update(n)
	}
	s.parked++
	return true
}

// known reports whether a record that a read has come to is open or finished
// already. Only what a coarse checkpoint brought can be.
func (l *Ledger) known(m *batch.Match) bool {
	if m.Offset >= l.restoredEnd {
		return false
	}
	_, listed := l.restored[m.Offset]
	return listed
}

// push adds a record to the end of a lane's queue, and returns its cost.
func (l *Ledger) push(n *lane, r *batch.Record) int64 {
	t := l.buffer.newTask(r)
	l.name(n, r.Key)
	if n.enqueue(t); len(n.queue) == 1 {
		n.front = t.offset
	}
	n.bytes += t.cost()
	l.charge(n.stream, t.cost(), 0)
	if rule := l.skips[n.hash]; rule != nil && rule.key == n.key {
		n.skip = rule
	}
	if len(n.queue) == 1 {
		l.update(n)
	}
	return t.cost()
}

// WantsScan reports whether scanning on could bring any stream a task, and
// need not wait for a catch-up read to draw level.
func (l *Ledger) WantsScan() bool {
	if l.closing {
		return false
	}
	if l.unsorted > 0 && l.frontier < l.restoredEnd {
		return true // nothing is leased until those tasks have been read
	}
	for _, s := range l.streams {
		if s.tail == none {
			return true
		}
	}
	return false
}

// Crowded reports whether every stream has more ready keys than can take
// turns, so that a key further on would have to wait even if it were scanned.
func (l *Ledger) Crowded() bool {
	for _, s := range l.streams {
		if l.widen(s); s.tail == none && s.beyond.Len() == 0 {
			return false
		}
	}
	return true
}
