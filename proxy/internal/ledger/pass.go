package ledger

import (
	"math"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// pass is a catch-up read under way. It serves every parked lane, parked stream
// and unloaded open task that lies at or past its start.
type pass struct {
	to    int64 // exclusive: how far it has come
	goal  int64 // the frontier when it began
	lanes []*lane
	tasks []*openTask
	// waiting is at least the number of those that still want a record.
	waiting int
	took    int64
}

// enlist opens a pass with all that it can serve, and sums what they may take.
func (l *Ledger) enlist(from int64) (credit int64) {
	p := &pass{to: from, goal: l.frontier}
	allowance := l.buffer.allowance()
	for _, s := range l.streams {
		if s.tail >= from {
			if l.dueStream(s) == starved {
				s.credit = max(s.credit, allowance)
			}
			if s.reading = s.credit > 0; s.reading {
				credit += s.credit
				p.waiting++
			}
		}
		for _, n := range s.window {
			if due := l.due(n) != notDue; n.parked() && n.tail >= from && (due || n.bytes < allowance) {
				if due && n.credit <= 0 {
					n.credit = max(allowance-n.bytes, 1)
				}
				n.reading, p.lanes = true, append(p.lanes, n)
				credit += max(allowance-n.bytes, n.credit)
			}
			for o := n.first; o != nil; o = o.next {
				if l.missing(o) && o.offset >= from {
					o.expected, p.tasks = true, append(p.tasks, o)
					credit += allowance
				}
			}
		}
	}
	p.waiting += len(p.lanes) + len(p.tasks)
	l.pass = p
	return min(credit, math.MaxInt32)
}

// Refill takes in the next records of the pass, and reports whether it wants more.
func (l *Ledger) Refill(c batch.Chunk) bool {
	p := l.pass
	if p == nil {
		return false
	}
	// Past the frontier a pass must not go: the scan has yet to count what is there.
	for i := range c.Matches {
		if m := &c.Matches[i]; m.Offset >= p.to && m.Offset < l.frontier {
			l.reread(m)
		}
	}
	p.to = max(p.to, min(c.Next, l.frontier))
	for _, s := range l.streams {
		if s.reading && s.tail != none && s.tail <= p.to {
			s.served = l.passes
			l.moveStream(s, p.to)
		}
	}
	l.version++
	if c.Next >= l.frontier {
		p.waiting = 0
	}
	return p.waiting > 0
}

func (l *Ledger) moveStream(s *stream, to int64) {
	if s.tail = to; to >= l.frontier {
		s.tail, s.cursor = none, cursor{}
	}
}

func (l *Ledger) reread(m *batch.Match) {
	if o := l.open[m.Offset]; o != nil {
		l.reload(o, m)
		return
	}
	hash := checkpoint.Hash(m.Key)
	if m.Stream < 0 {
		// Lanes from other patterns stand in every stream, so the first will do.
		if n := l.streams[0].lanes[hash]; n != nil && n.reading && n.parks(m.Offset) {
			l.losses.Unmatched++
		}
		return
	}
	if l.known(m) {
		return
	}
	s := l.streams[m.Stream]
	n := s.lanes[hash]
	switch {
	case s.tail != none && m.Offset >= s.tail:
		if s.reading {
			l.rereadStream(s, n, hash, m)
		}
	case n != nil && n.reading && n.parks(m.Offset):
		n.tail, n.served = m.Offset, l.passes
		l.name(n, m.Key)
		urgency := wanted
		if len(n.queue) == 0 {
			urgency = l.due(n)
		}
		if l.buffer.room(s, l.buffer.limit(urgency), false) == 0 {
			l.refuse(&n.cursor, m)
			l.update(n)
			return
		}
		n.tail++
		n.count, n.claimed = max(n.count-1, 0), false
		l.load(n, &n.cursor, m)
		if !n.parked() {
			n.cursor = cursor{}
			l.pass.waiting--
		}
	}
}

func (l *Ledger) rereadStream(s *stream, n *lane, hash uint64, m *batch.Match) {
	if n != nil && n.reading {
		n.tail, n.cursor = n.end, cursor{} // the pass has come through all of its range
	}
	s.tail, s.served = m.Offset, l.passes
	switch {
	case n != nil && n.parked():
		l.parkAlso(n, m.Offset)
		s.tail++
	case l.buffer.room(s, l.buffer.cfg.Limit, n == nil) == 0:
		l.refuse(&s.cursor, m)
		if n != nil {
			l.update(n)
		}
	default:
		s.tail++
		l.load(l.laneOf(s, hash), &s.cursor, m)
	}
}

func (l *Ledger) load(n *lane, c *cursor, m *batch.Match) {
	n.stream.parked--
	c.stamp = m.Timestamp
	before := n.stream.bytes
	l.push(n, &m.Record)
	c.credit -= n.stream.bytes - before
	l.pass.took += n.stream.bytes - before
}

func (l *Ledger) refuse(c *cursor, m *batch.Match) {
	c.reading, c.credit, c.stamp = false, 0, m.Timestamp
	l.pass.waiting--
}

// reload gives an open task its record back, and moves it to the stream that
// the patterns now give it.
func (l *Ledger) reload(o *openTask, m *batch.Match) {
	if !o.expected {
		return
	}
	o.expected = false
	l.pass.waiting--
	n := o.lane
	defer l.update(n)
	if m.Stream < 0 {
		if o.state == checkpoint.Leased {
			o.unmatched = true
		} else {
			l.losses.Unmatched++
			l.remove(o)
			return
		}
		l.vanished(o)
		return
	}
	if s := l.streams[m.Stream]; s != n.stream {
		state, reason := o.state, o.reason
		l.remove(o)
		o.reason, n = "", l.laneOf(s, n.hash)
		defer l.update(n)
		l.setState(l.adopt(n, o), state)
		l.setReason(o, reason)
	}
	l.markRead(o)
	l.name(n, m.Key)
	o.timestamp, n.served = m.Timestamp, l.passes
	if l.buffer.room(n.stream, l.buffer.limit(l.dueTask(o)), false) > 0 {
		o.task = l.buffer.newTask(&m.Record)
		l.charge(n.stream, o.cost(), 0)
		l.pass.took += o.cost()
		l.setState(o, o.state)
	}
}

// EndPass closes the pass. It returns how far it came, and the bytes it loaded.
func (l *Ledger) EndPass() (to, took int64) {
	p := l.pass
	if p == nil {
		return 0, 0
	}
	l.pass, l.thirsty, l.closing = nil, true, p.waiting > 0 && p.to >= p.goal
	for _, o := range p.tasks {
		if o.expected && o.offset < p.to && l.open[o.offset] == o {
			l.vanished(o)
			l.update(o.lane)
		}
		o.expected = false
	}
	for _, n := range p.lanes {
		if n.reading && n.tail < p.to {
			n.tail, n.served = p.to, l.passes
		}
		n.reading = false
		l.update(n)
	}
	for _, s := range l.streams {
		s.reading = false
	}
	return p.to, p.took
}
