package collection

import "maps"

// oversized reports whether a container should give back the room that a burst
// made it take. Neither maps nor slices shrink by themselves.
func oversized(length, room int) bool { return room >= 256 && length < room/4 }

// Map is a map that shrinks. The zero value is empty.
type Map[K comparable, V any] struct {
	items map[K]V
	peak  int // the most items that this map has had
}

// Len counts the items.
func (m *Map[K, V]) Len() int { return len(m.items) }

// Get returns the item, or the zero value.
func (m *Map[K, V]) Get(key K) V { return m.items[key] }

// Put adds or replaces an item.
func (m *Map[K, V]) Put(key K, value V) {
	if m.items == nil {
		m.items = map[K]V{}
	}
	m.items[key] = value
}

// Delete removes an item.
func (m *Map[K, V]) Delete(key K) {
	m.peak = max(m.peak, len(m.items))
	if delete(m.items, key); oversized(len(m.items), m.peak) {
		smaller := make(map[K]V, len(m.items))
		maps.Copy(smaller, m.items)
		m.items, m.peak = smaller, len(smaller)
	}
}

// Values yields the items in no order. The loop must not change the map.
func (m *Map[K, V]) Values(yield func(V) bool) {
	for _, value := range m.items {
		if !yield(value) {
			return
		}
	}
}
