package buffer

import (
	"slices"

	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/collection"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// SetSpillLimit says how many bytes the spill may hold. With 0 it takes nothing
// more, and what it has is still read back.
func (b *Buffer) SetSpillLimit(bytes int64) {
	b.spillLimit, b.refusedAt = bytes, block.None
	b.reviewAll()
}

// Spilled is the bytes that the spill holds, or is about to.
func (b *Buffer) Spilled() int64 { return b.store.OnDisk }

func (b *Buffer) spillRoomWithReserve() int64 { return max(b.spillLimit-b.store.OnDisk, 0) }

func (b *Buffer) spillRoom() int64 {
	if b.store.Index >= b.index {
		return 0
	}
	return max(b.spillRoomWithReserve()-b.spillLimit/spillReserveParts, 0)
}

// pagesFor is the most that spilling so many bytes of one list takes, and fitting
// the most that surely fit in so much room. Each extent may end in an empty part of a page.
func pagesFor(bytes int64) int64 { return bytes + bytes/8 + 2*block.PageSize }
func fitting(room int64) int64   { return max((room-2*block.PageSize)/9*8, 0) }

// readsFillSpill reports whether the spill has room for a catch-up read and for
// all that it may push out of memory. While it has, everything parked is read, in one pass.
func (b *Buffer) readsFillSpill() bool {
	return b.spillRoom() >= pagesFor(b.mostRead)+pagesFor(b.limit) && b.store.OnDisk != b.refusedAt
}

// reviewHunger notes whether a cursor wants something from the spill.
func (b *Buffer) reviewHunger(c *cursor) {
	var queue *collection.Ring[*cursor]
	switch hunger, _ := b.hunger(c); hunger {
	case starved:
		queue = &b.stalled[c.stream.Index]
	case wanted:
		queue = &b.runningLow[c.stream.Index]
	case notDue:
	}
	if queue == c.queue {
		return
	}
	if c.queue != nil {
		c.queue.Set(&c.hungry, false)
	}
	if c.queue = queue; queue != nil {
		queue.Set(&c.hungry, true)
		b.newlyHungry = true
	}
}

// hunger says how much a cursor needs the spill, and for which open task if it is not for its list.
func (b *Buffer) hunger(c *cursor) (urgency, *ledger.Task) {
	if n := c.lane; n != nil && n.Unloaded > 0 {
		for o := n.First; o != nil; o = o.Next {
			if o.Extent != nil && b.awaited(o) {
				return starved, o
			}
		}
	}
	if c.list.Spilled() {
		return b.lack(c), nil
	}
	return notDue, nil
}

// taskOf returns the open task that has an extent, or nil if the list has it.
func (c *cursor) taskOf(e *block.Extent) *ledger.Task {
	if o := c.partition.Ledger.Task(e.First()); o != nil && o.Extent == e {
		return o
	}
	return nil
}

func (c *cursor) unspill(e *block.Extent, data []byte) {
	if o := c.taskOf(e); o != nil {
		o.Unspill(data)
	} else if c.list.Extents()[0] == e { // else more has been spilled before it meanwhile
		c.list.Unspill(data, c.loaded)
		c.moved()
	}
}

func (c *cursor) loadBack() {
	if c.hungry.In() && c.list.Spilled() && len(c.list.Extents()) == 0 {
		c.list.LoadBack(c.loaded)
		c.moved()
	}
}

// abandon parks the tasks of an extent in Kafka, and all that follow them in a list.
func (c *cursor) abandon(e *block.Extent) {
	if o := c.taskOf(e); o != nil {
		o.DropExtent()
		c.moved()
	} else {
		c.park(e.First())
	}
}

// AbandonSpill parks in Kafka what the spill has yet to write, or with all everything that it has.
func (b *Buffer) AbandonSpill(all bool) {
	for p := range b.partitions.All() {
		cursors := slices.Collect(p.behind.All())
		for i := range p.rests {
			cursors = append(cursors, &p.rests[i])
		}
		for _, c := range cursors {
			for _, e := range c.extents() {
				if !e.Dropped && (all || e.Pieces != nil) {
					c.abandon(e)
				}
			}
		}
	}
}

func (c *cursor) extents() []*block.Extent {
	extents := slices.Clone(c.list.Extents())
	if c.lane != nil {
		for o := c.lane.First; o != nil; o = o.Next {
			if o.Extent != nil {
				extents = append(extents, o.Extent)
			}
		}
	}
	return extents
}
