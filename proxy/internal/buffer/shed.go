package buffer

import (
	"cmp"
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
			if s.Rest.Len() > 0 {
				all = append(all, holder{p, s, nil, &s.Rest})
			}
			for n := range s.Window.All() {
				all = append(all, holder{p, s, n, &n.Waiting})
			}
		}
	}
	return all
}

// Shed parks work until a quarter of the buffer is free, or nothing more can be
// parked: first the ends of long lists, then blocked lanes, then the ends of all
// lists, then the records of running tasks. It never parks a task that a worker
// could take now, which would only be read again at once.
func (b *Buffer) Shed() {
	b.shedBookkeeping()
	if b.Used() > b.shedTo && b.store.Waste() >= b.compactAt {
		b.compact()
	}
	// A parked task frees nothing while its block holds others, so count its bytes.
	goal := b.Used() - b.store.Waste() - max(b.Used()-b.shedTo, 0)
	excess := func() int64 { return b.Used() - b.store.Waste() - goal }
	b.level(excess(), b.longList)
	b.shedLanes(excess, func(n *ledger.Lane) bool { return n.Resting > 0 || n.Held() })
	b.level(excess(), 0)
	b.shedLanes(excess, func(*ledger.Lane) bool { return true })
	if b.Used() > b.shedTo+b.compactAt/2 {
		b.compact()
	}
}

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
		longest.park(longest.list.Bytes() / 2)
	}
}

// level cuts the longest lists down to one size: the largest that frees so many
// bytes, but no less than least.
func (b *Buffer) level(bytes, least int64) {
	if bytes <= 0 {
		return
	}
	holders := b.holders()
	size := int64(sort.Search(int(b.Used()), func(size int) bool {
		var freed int64
		for _, h := range holders {
			freed += max(h.list.Bytes()-int64(size)-1, 0)
		}
		return freed < bytes
	}))
	for _, h := range holders {
		h.park(max(size, least))
	}
}

// shedLanes parks what it can of the lanes that it may, with the records of their
// open tasks, until there is no excess. The lanes that came last go first.
func (b *Buffer) shedLanes(excess func() int64, may func(*ledger.Lane) bool) {
	if excess() <= 0 {
		return
	}
	for _, h := range slices.Backward(b.holders()) {
		n := h.lane
		if n == nil || !may(n) || excess() <= 0 {
			continue
		}
		for o := n.First; o != nil; o = o.Next {
			wanted := o.State == checkpoint.Ready && n.Ready() || o.State == checkpoint.Dying && (o.Writing || !b.WriterStuck)
			if o.Record.Loaded() && !wanted {
				o.Unload()
			}
		}
		h.park(0)
		h.partition.Review(n)
	}
}

// park keeps the first tasks of a list up to a size, and one if that is about to be needed.
func (h holder) park(size int64) {
	if h.list.Bytes() <= size {
		return
	}
	if h.lane != nil && (h.lane.Ready() || h.lane.Skipping()) {
		size = max(size, h.list.First().Size())
	}
	from := block.None
	for t := range h.list.All() {
		if size -= t.Size(); size < 0 {
			from = t.Offset()
			break
		}
	}
	switch {
	case from == block.None:
	case h.lane == nil:
		h.stream.Park(from)
		h.partition.restart(&h.partition.rests[h.stream.Index])
	default:
		h.lane.Park(from)
		h.partition.Review(h.lane)
		h.partition.restart(h.partition.lanes.Get(h.lane))
	}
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
