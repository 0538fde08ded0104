package buffer

import (
	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/collection"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// cursor is the state of catching up on a lane, or on a stream's rest.
type cursor struct {
	stream *ledger.Stream
	lane   *ledger.Lane // nil for the rest
	list   *block.List

	reading  bool  // the read under way has given the list every record so far
	credit   int64 // bytes still to load in this refill
	served   int   // the read that last moved it
	parkedAt int64 // the list's first offset when it was last parked

	behind, due collection.Link[*cursor]
}

// urgency is how much something needs a read.
type urgency int

const (
	notDue  urgency = iota
	wanted          // if there is room
	starved         // even if other work must be parked for it
)

// Review brings the buffer's view of a lane up to date.
func (p *Partition) Review(n *ledger.Lane) {
	c, lacks := p.lanes.Get(n), n.Waiting.Parked() || n.Unloaded > 0
	switch {
	case c == nil && !lacks:
		return
	case c == nil:
		c = &cursor{stream: n.Stream, lane: n, list: &n.Waiting, parkedAt: n.Waiting.Next()}
		c.behind.Item, c.due.Item = c, c
		p.lanes.Put(n, c)
	case !lacks:
		p.lanes.Delete(n)
	}
	if !n.Waiting.Parked() {
		p.stop(c)
	}
	p.behind.Set(&c.behind, lacks)
	p.due.Set(&c.due, lacks && p.laneDue(c))
}

func (p *Partition) reviewAll() {
	for c := range p.behind.All() {
		p.Review(c.lane)
	}
}

// stop ends a cursor's refill.
func (p *Partition) stop(c *cursor) {
	if c.reading {
		p.read.waiting--
	}
	c.reading, c.credit = false, 0
}

// restart follows parking, which puts tasks before those that a read is bringing.
func (p *Partition) restart(c *cursor) {
	p.stop(c)
	c.served, c.parkedAt = 0, c.list.Next()
}

func (p *Partition) laneDue(c *cursor) bool {
	if p.listDue(c) != notDue {
		return true
	}
	for o := c.lane.First; o != nil && c.lane.Unloaded > 0; o = o.Next {
		if p.taskDue(o) != notDue {
			return true
		}
	}
	return false
}

// listDue says whether a list's parked tasks should be read now.
func (p *Partition) listDue(c *cursor) urgency {
	n := c.lane
	switch {
	case !c.list.Parked():
	case n == nil && c.list.Len() == 0 && c.stream.WantsLanes(), n != nil && n.Stalled():
		return starved
	case c.credit > p.buffer.allowance()/refillParts, n != nil && !n.Named:
		return wanted
	case n != nil && c.list.Next() != c.parkedAt && c.list.Bytes() < p.buffer.allowance()/lowParts:
		return wanted // it is moving, and about to run dry
	}
	return notDue
}

// taskDue says whether an open task's record should be read now.
func (p *Partition) taskDue(o *ledger.Task) urgency {
	if !p.missing(o) {
		return notDue
	}
	switch again, _ := o.Lane.Turn(); {
	case o == again, o.State == checkpoint.Dying && !p.buffer.WriterStuck:
		return starved
	case o.Unread:
		return wanted
	}
	return notDue
}

func (p *Partition) missing(o *ledger.Task) bool {
	return !o.Record.Loaded() && !o.Gone && o.Offset < p.Ledger.Frontier
}

// allowance is how much one refill gives a list.
func (b *Buffer) allowance() int64 { return b.refills / int64(max(b.store.ParkedLists, 1)) }

// limitFor is how full the buffer may get for a read of that urgency.
func (b *Buffer) limitFor(u urgency) int64 {
	if u == starved {
		return b.limit
	}
	return b.resumeAt
}
