package buffer

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// holder is a list that has tasks in memory: a lane's, or a stream's rest.
type holder struct {
	partition *Partition
	stream    *ledger.Stream
	lane      *ledger.Lane // nil for the rest
	list      *block.List
}

func (b *Buffer) holders() (all []holder) {
	for p := range b.partitions.All() {
		for _, s := range p.Ledger.Streams {
			if s.Rest.InMemory() > 0 {
				all = append(all, holder{p, s, nil, &s.Rest})
			}
			for n := range s.Window.All() {
				if open := int(n.Running+n.Resting) + len(n.Again); n.Waiting.InMemory() > 0 || int(n.Unloaded) < open {
					all = append(all, holder{p, s, n, &n.Waiting})
				}
			}
		}
	}
	return all
}

// Shed moves tasks out of memory until a quarter of the buffer is free, or nothing
// more can go: first the ends of long lists, then blocked lanes, then the ends of all
// lists, then the records of running tasks. They go to the spill as far as that has
// room, and are parked in Kafka otherwise. A task that a worker could take now
// stays, as it would only be read back at once.
func (b *Buffer) Shed() {
	b.shedBookkeeping()
	if b.kept() > b.shedTo && b.store.Waste() >= b.compactAt {
		b.compact()
	}
	// A parked task frees nothing while its block holds others, so count its bytes.
	goal := b.kept() - b.store.Waste() - max(b.kept()-b.shedTo, 0)
	excess := func() int64 { return b.kept() - b.store.Waste() - goal }
	holders := b.holders()
	b.level(holders, excess(), b.longList)
	b.shedLanes(holders, excess, func(n *ledger.Lane) bool { return n.Resting > 0 || n.Held() })
	b.level(holders, excess(), 0)
	b.shedLanes(holders, excess, func(*ledger.Lane) bool { return true })
	if b.kept() > b.shedTo+b.compactAt/2 {
		b.compact()
	}
}

// kept is the bytes that will be in use once the spill has written what it was given.
func (b *Buffer) kept() int64 { return b.Used() - b.store.Writing }

// shedBookkeeping halves the streams' rests while the bookkeeping is too large. That
// frees the lanes of keys that have no task below the horizon.
func (b *Buffer) shedBookkeeping() {
	if cost(&b.Book.Usage) <= b.shedBookkeepingTo {
		return
	}
	rests := slices.DeleteFunc(b.holders(), func(h holder) bool { return h.lane != nil })
	for len(rests) > 0 && cost(&b.Book.Usage) > b.shedBookkeepingTo {
		longest := slices.MaxFunc(rests, func(x, y holder) int { return cmp.Compare(x.list.Len(), y.list.Len()) })
		if longest.list.Len() == 0 {
			return
		}
		longest.cut(longest.list.Bytes() / 2)
	}
}

// level cuts the longest lists down to one size: the largest that frees so many
// bytes, but no less than least.
func (b *Buffer) level(holders []holder, bytes, least int64) {
	if bytes <= 0 {
		return
	}
	var long []holder
	for _, h := range holders {
		if h.list.InMemory() > least {
			long = append(long, h)
		}
	}
	size := int64(sort.Search(int(b.kept()), func(size int) bool {
		var freed int64
		for _, h := range long {
			freed += max(h.list.InMemory()-int64(size)-1, 0)
		}
		return freed < bytes
	}))
	for _, h := range long {
		h.cut(max(size, least))
	}
}

// shedLanes cuts off what it can of the lanes that it may, with the records of their
// open tasks, until there is no excess. The lanes that came last go first.
func (b *Buffer) shedLanes(holders []holder, excess func() int64, may func(*ledger.Lane) bool) {
	for _, h := range slices.Backward(holders) {
		n := h.lane
		if excess() <= 0 {
			return
		}
		if n == nil || !may(n) {
			continue
		}
		for o := n.First; o != nil; o = o.Next {
			wanted := o.State == checkpoint.Ready && n.Ready() || o.State == checkpoint.Dying && (o.Writing || !b.WriterStuck)
			if o.Record.Loaded() && !wanted {
				h.partition.unload(o)
			}
		}
		h.cut(0)
		h.partition.Review(n)
	}
}

func (p *Partition) unload(o *ledger.Task) {
	if p.buffer.spillRoom() >= pagesFor(o.Record.Size()) {
		o.Unload(p.cursorOf(o.Lane))
	} else {
		o.Unload(nil)
	}
}

// cut keeps the first tasks of a list in memory up to a size, and one if that is about to be needed.
func (h holder) cut(size int64) {
	if h.list.InMemory() <= size {
		return
	}
	p, b := h.partition, h.partition.buffer
	c := &p.rests[h.stream.Index]
	if h.lane != nil {
		c = p.cursorOf(h.lane)
		defer p.Review(h.lane)
		if h.list.Len() > 0 && (h.lane.Ready() || h.lane.Skipping) {
			size = max(size, h.list.First().Size())
		}
	}
	room := b.spillRoom()
	if h.list.Spilled() {
		room = b.spillRoomWithReserve()
	}
	from, kept := firstPast(h.list.All(), size)
	park, _ := firstPast(h.list.All(), kept+fitting(room))
	if back, _ := h.list.Back(); park == noTask {
		park, _ = firstPast(back, fitting(b.spillRoom()-pagesFor(h.list.Bytes()-kept)))
	}
	if park != noTask {
		c.park(park)
	}
	if _, back := h.list.Back(); from < park || back > 0 {
		c.list.Spill(from, c, c.dropped)
		c.moved()
	}
	if park != noTask {
		b.refusedAt = b.store.OnDisk
	}
	if from != noTask {
		c.parkedAt = h.list.Next()
	}
}

const noTask = math.MaxInt64

// firstPast returns the offset of the first task that does not fit in so many bytes,
// or noTask, and the size of those before it.
func firstPast(tasks iter.Seq[block.Task], bytes int64) (offset, sum int64) {
	for t := range tasks {
		if sum+t.Size() > bytes {
			return t.Offset(), sum
		}
		sum += t.Size()
	}
	return noTask, sum
}

// compact copies the records out of the blocks that are partly waste.
func (b *Buffer) compact() {
	for _, h := range b.holders() {
		if h.list.Compact(); h.lane == nil {
			continue
		}
		for o := h.lane.First; o != nil; o = o.Next {
			o.Record.Compact()
		}
	}
}
