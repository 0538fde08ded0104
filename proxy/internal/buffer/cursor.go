package buffer

import (
	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/collection"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// cursor is the state of loading a lane, or a stream's rest, again.
type cursor struct {
	partition *Partition
	stream    *ledger.Stream
	lane      *ledger.Lane // nil for the rest
	list      *block.List

	reading  bool  // the read under way has given the list every record so far
	credit   int64 // bytes still to load in this refill
	served   int   // the read that last moved it
	parkedAt int64 // the list's first offset when it was last cut short

	queue *collection.Ring[*cursor] // where it waits for the spill, or nil

	behind, due, hungry collection.Link[*cursor]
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
	c, lacks := p.lanes.Get(n), n.Waiting.Partial() || n.Unloaded > 0
	if c == nil && !lacks {
		return
	}
	if c = p.cursorOf(n); !lacks {
		p.lanes.Delete(n)
	}
	if !n.Waiting.Parked() {
		p.stop(c)
	}
	p.behind.Set(&c.behind, lacks)
	p.due.Set(&c.due, lacks && p.laneDue(c))
	p.buffer.reviewHunger(c)
}

// cursorOf returns a lane's cursor, a new one if need be. Review must follow.
func (p *Partition) cursorOf(n *ledger.Lane) *cursor {
	c := p.lanes.Get(n)
	if c == nil {
		c = &cursor{partition: p, stream: n.Stream, lane: n, list: &n.Waiting, parkedAt: n.Waiting.Next()}
		c.behind.Item, c.due.Item, c.hungry.Item = c, c, c
		p.lanes.Put(n, c)
	}
	return c
}

// loaded, dropped and moved tell the ledger of a change in where the list's tasks are.
func (c *cursor) loaded(t block.Task) {
	if c.lane == nil {
		c.stream.Loaded(t)
	} else {
		c.lane.Loaded(t)
	}
}

func (c *cursor) dropped(t block.Task) {
	if c.lane == nil {
		c.stream.Dropped(t)
	}
}

func (c *cursor) moved() {
	if c.lane == nil {
		c.stream.Moved()
	} else {
		c.lane.Moved()
	}
}

// park leaves the list's tasks from an offset on in Kafka. That puts tasks before
// those that a read is bringing, so the read no longer serves the list.
func (c *cursor) park(from int64) {
	c.list.Park(from, c.dropped)
	c.moved()
	c.partition.stop(c)
	c.served = 0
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

// lack says how much a list needs the next of its tasks that are not loaded.
func (b *Buffer) lack(c *cursor) urgency {
	switch n := c.lane; {
	case !c.list.Partial():
	case n == nil && c.list.Len() == 0 && c.stream.WantsLanes(), n != nil && n.Stalled():
		return starved
	case (n != nil || c.list.Spilled()) && c.list.Next() != c.parkedAt && c.list.Bytes() < b.allowance()/lowParts:
		return wanted // it is moving, and about to run dry
	}
	return notDue
}

// listDue says whether a list's parked tasks should be read from Kafka now.
func (p *Partition) listDue(c *cursor) urgency {
	b := p.buffer
	switch lack := b.lack(c); {
	case !c.list.Parked():
	case !c.list.Spilled() && lack != notDue:
		return lack
	case b.readsFillSpill(), c.credit > b.allowance()/refillParts, c.lane != nil && !c.lane.Named:
		return wanted
	}
	return notDue
}

// taskDue says whether an open task's record should be read from Kafka now.
func (p *Partition) taskDue(o *ledger.Task) urgency {
	switch {
	case !p.missing(o):
	case p.buffer.awaited(o):
		return starved
	case o.Unread, p.buffer.readsFillSpill():
		return wanted
	}
	return notDue
}

// awaited reports whether a worker or the dead-letter writer could take an open task now.
func (b *Buffer) awaited(o *ledger.Task) bool {
	again, _ := o.Lane.Turn()
	return o == again || o.State == checkpoint.Dying && !b.WriterStuck
}

// missing reports whether only a catch-up read can bring an open task's record.
func (p *Partition) missing(o *ledger.Task) bool {
	return !o.Record.Loaded() && o.Extent == nil && !o.Gone && o.Offset < p.Ledger.Frontier
}

// allowance is how much one refill gives a list.
func (b *Buffer) allowance() int64 {
	return b.refills / int64(max(b.store.ParkedLists+b.store.SpilledLists, 1))
}

// limitFor is how full the buffer may get for a read of that urgency.
func (b *Buffer) limitFor(u urgency) int64 {
	if u == starved {
		return b.limit
	}
	return b.resumeAt
}
