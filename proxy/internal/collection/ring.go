// Package collection has containers whose items know their own place, so that
// adding and removing one searches nothing and allocates nothing.
package collection

import "iter"

// Link is an item's place in one Ring. Keep it inside the item, and set Item once.
type Link[T any] struct {
	Item          T
	before, after *Link[T]
}

// In reports whether the item is in its ring.
func (k *Link[T]) In() bool { return k.after != nil }

// Ring is items that take turns. The zero value is empty.
type Ring[T any] struct {
	front *Link[T]
	len   int
}

// Len counts the items.
func (r *Ring[T]) Len() int { return r.len }

// Front is the item whose turn it is, or the zero value.
func (r *Ring[T]) Front() (item T) {
	if r.front == nil {
		return item
	}
	return r.front.Item
}

// Rotate moves the front item to the back.
func (r *Ring[T]) Rotate() { r.front = r.front.after }

// Set adds an item at the back, leaves it where it is, or takes it out.
func (r *Ring[T]) Set(k *Link[T], in bool) {
	switch {
	case in == k.In():
	case !in:
		k.before.after, k.after.before = k.after, k.before
		if r.len--; r.len == 0 {
			r.front = nil
		} else if r.front == k {
			r.front = k.after
		}
		k.before, k.after = nil, nil
	case r.front == nil:
		k.before, k.after, r.front, r.len = k, k, k, 1
	default:
		k.before, k.after = r.front.before, r.front
		k.before.after, k.after.before = k, k
		r.len++
	}
}

// All yields the items from the front. The loop may remove the item that it is
// given, and no other. It does not reach the items that it adds.
func (r *Ring[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for k, left := r.front, r.len; left > 0; left-- {
			next := k.after
			if !yield(k.Item) {
				return
			}
			k = next
		}
	}
}
