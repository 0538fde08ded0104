package collection

import "math"

// Never is the key that Heap.Least gives for an empty heap.
const Never = math.MaxInt64

// Place is an item's place in one Heap. Keep it inside the item, and set Item once.
type Place[T any] struct {
	Item  T
	index int // one more than its index, or 0 while it is outside
}

// In reports whether the item is in its heap.
func (p *Place[T]) In() bool { return p.index != 0 }

// Heap orders items by a number. The zero value is empty.
type Heap[T any] struct{ slots []slot[T] }

// slot has the key, so that comparing two items touches neither.
type slot[T any] struct {
	key   int64
	place *Place[T]
}

// Len counts the items.
func (h *Heap[T]) Len() int { return len(h.slots) }

// Least is the lowest key, or Never.
func (h *Heap[T]) Least() int64 {
	if len(h.slots) == 0 {
		return Never
	}
	return h.slots[0].key
}

// First is the item with the lowest key. The heap must not be empty.
func (h *Heap[T]) First() T { return h.slots[0].place.Item }

// Set adds an item or changes its key, or else takes it out.
func (h *Heap[T]) Set(p *Place[T], key int64, in bool) {
	switch {
	case in && !p.In():
		h.slots = append(h.slots, slot[T]{})
		h.sift(len(h.slots)-1, slot[T]{key, p})
	case in:
		h.sift(p.index-1, slot[T]{key, p})
	case p.In():
		hole, last := p.index-1, len(h.slots)-1
		moved := h.slots[last]
		h.slots[last], p.index = slot[T]{}, 0
		if h.slots = h.slots[:last]; oversized(last, cap(h.slots)) {
			h.slots = append([]slot[T](nil), h.slots...)
		}
		if hole < last {
			h.sift(hole, moved)
		}
	}
}

// sift moves a hole up or down until s fits it, and fills it.
func (h *Heap[T]) sift(hole int, s slot[T]) {
	for parent := (hole - 1) / 2; hole > 0 && s.key < h.slots[parent].key; hole, parent = parent, (parent-1)/2 {
		h.put(hole, h.slots[parent])
	}
	for child := 2*hole + 1; child < len(h.slots); hole, child = child, 2*child+1 {
		if child+1 < len(h.slots) && h.slots[child+1].key < h.slots[child].key {
			child++
		}
		if h.slots[child].key >= s.key {
			break
		}
		h.put(hole, h.slots[child])
	}
	h.put(hole, s)
}

func (h *Heap[T]) put(i int, s slot[T]) { h.slots[i], s.place.index = s, i+1 }
