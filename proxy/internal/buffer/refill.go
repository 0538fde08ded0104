package buffer

import (
	"maps"
	"slices"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// read is a catch-up read under way. It serves every parked list and every open
// task without its record that lies at or past its start.
type read struct {
	to      int64          // exclusive: how far it has come
	goal    int64          // the frontier when it began
	waiting int            // the cursors that are reading
	tasks   map[int64]bool // the offsets of the open tasks that it should still meet
	took    int64
	spills  bool // where memory is full it makes room in the spill, so that it refuses nothing
}

// Refill takes in the next records of the read, and reports whether it wants more.
// With full it has stopped for room: give it the same chunk again once the disk has
// written something.
func (p *Partition) Refill(c batch.Chunk) (more, full bool) {
	r, l := p.read, p.Ledger
	if r == nil {
		return false, false
	}
	// Past the frontier a read must not go: the scan has yet to count what is there.
	for i := range c.Matches {
		m := &c.Matches[i]
		if m.Offset < r.to || m.Offset >= l.Frontier {
			continue
		}
		if r.spills && !p.buffer.hasRoom(l.Streams[max(m.Stream, 0)]) {
			if p.buffer.store.Writing == 0 {
				p.buffer.Shed()
			}
			if r.spills = p.buffer.store.Writing > 0; r.spills {
				r.to = m.Offset
				return true, true
			}
		}
		p.offer(m)
	}
	r.to = max(r.to, min(c.Next, l.Frontier))
	for i := range p.rests {
		p.pass(&p.rests[i], r.to)
	}
	return c.Next < l.Frontier && r.waiting+len(r.tasks) > 0, false
}

func (b *Buffer) hasRoom(s *ledger.Stream) bool {
	return b.RoomForRecord(s) && (b.RoomForLane(s) || s.Rest.Spilled() || !s.Rest.Parked())
}

func (p *Partition) offer(m *batch.Match) {
	l, hash := p.Ledger, checkpoint.Hash(m.Lane())
	if o := l.Task(m.Offset); o != nil {
		p.offerTask(o, m)
		return
	}
	s := l.Streams[max(m.Stream, 0)]
	if m.Stream < 0 { // lanes from other patterns stand in every changed stream, so the first will do
		if l.Repatterned == nil {
			return
		}
		s = l.Repatterned[0]
	}
	n := s.Lane(hash)
	// The lane must hear of every record of its key, since one that is in the rest
	// now may join its parked tasks before the read is over.
	lane, rest := p.lanes.Get(n), &p.rests[s.Index]
	if lane != nil {
		p.pass(lane, m.Offset)
	}
	switch inLane := lane != nil && lane.reading && lane.list.Parks(m.Offset); {
	case m.Stream < 0 && inLane && s.Order == 0:
		n.Unmatched(m.Offset)
	case m.Stream < 0, l.Listed(m.Offset), inLane && n.Passes(m.Offset), !inLane && n != nil && n.Ahead():
	case inLane:
		urgency := wanted
		if n.Stalled() || p.read.spills {
			urgency = starved
		}
		p.load(lane, m, hash, n.Claimed() || p.buffer.free(s, p.buffer.limitFor(urgency)) > 0)
	case rest.reading && rest.list.Parks(m.Offset):
		p.pass(rest, m.Offset)
		p.load(rest, m, hash, p.buffer.RoomForRecord(s) && (n != nil || p.buffer.RoomForLane(s) || s.Rest.Spilled()))
	}
}

// pass tells a list that is being read that the read has come to an offset.
func (p *Partition) pass(c *cursor, offset int64) {
	if c.reading && c.list.Parked() && c.list.Tail() < offset {
		c.served = p.reads
		c.list.Pass(offset)
		c.moved()
	}
	if !c.list.Parked() {
		p.stop(c)
	}
}

// load brings a list's first parked task back if there is room, and otherwise ends its refill.
func (p *Partition) load(c *cursor, m *batch.Match, hash uint64, room bool) {
	if c.served = p.reads; room {
		before := cost(&c.stream.Usage)
		c.list.Load(m, hash, c.loaded)
		c.moved()
		took := block.SizeOf(m) + max(cost(&c.stream.Usage)-before, 0)
		c.credit -= took
		p.read.took += took
	}
	if !room || !c.list.Parked() {
		p.stop(c)
	}
}

func (p *Partition) offerTask(o *ledger.Task, m *batch.Match) {
	if !p.read.tasks[m.Offset] || !p.missing(o) {
		return
	}
	delete(p.read.tasks, m.Offset)
	if c := p.lanes.Get(o.Lane); c != nil {
		c.served = p.reads
	}
	urgency := p.taskDue(o)
	if p.read.spills {
		urgency = starved
	}
	load := p.buffer.free(p.Ledger.Streams[max(m.Stream, 0)], p.buffer.limitFor(urgency)) > 0
	if o.Found(m, load); load {
		p.read.took += block.SizeOf(m)
	}
}

// EndRead closes the read. It returns how far it came, and the bytes that it loaded.
func (p *Partition) EndRead() (to, took int64) {
	r := p.read
	if r == nil {
		return 0, 0
	}
	for _, offset := range slices.Sorted(maps.Keys(r.tasks)) {
		if o := p.Ledger.Task(offset); o != nil && offset < r.to && p.missing(o) {
			o.Missed()
		}
	}
	for c := range p.behind.All() {
		p.pass(c, r.to)
		c.reading = false
	}
	for i := range p.rests {
		p.rests[i].reading = false
	}
	p.read, p.closing = nil, r.waiting > 0 && r.to >= r.goal
	p.reviewAll()
	return r.to, r.took
}
