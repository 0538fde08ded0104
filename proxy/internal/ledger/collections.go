package ledger

import "maps"

// queue is a binary heap whose items remember their place in it. It keeps a copy
// of each key, so that comparing two items touches neither.
type queue[T any] struct {
	items []T
	keys  []int64 // as of each item's last set
	key   func(T) int64
	place func(T) *int32 // the item's index plus one, or 0 while it is outside
}

func (q *queue[T]) Len() int { return len(q.items) }

// set puts the item in its place, or takes it out.
func (q *queue[T]) set(item T, in bool) {
	switch place := q.place(item); {
	case in && *place == 0:
		q.items, q.keys = append(q.items, item), append(q.keys, 0)
		q.sift(len(q.items)-1, item, q.key(item))
	case in:
		q.sift(int(*place-1), item, q.key(item))
	case *place != 0:
		var zero T
		hole, last := int(*place-1), len(q.items)-1
		moved, key := q.items[last], q.keys[last]
		q.items[last], *place = zero, 0
		q.items, q.keys = tight(q.items[:last]), tight(q.keys[:last])
		if hole < last {
			q.sift(hole, moved, key)
		}
	}
}

// sift moves a hole up or down until an item with that key fits it, and fills it.
func (q *queue[T]) sift(hole int, item T, key int64) {
	for parent := (hole - 1) / 2; hole > 0 && key < q.keys[parent]; hole, parent = parent, (parent-1)/2 {
		q.put(hole, q.items[parent], q.keys[parent])
	}
	for child := 2*hole + 1; child < len(q.keys); hole, child = child, 2*child+1 {
		if child+1 < len(q.keys) && q.keys[child+1] < q.keys[child] {
			child++
		}
		if q.keys[child] >= key {
			break
		}
		q.put(hole, q.items[child], q.keys[child])
	}
	q.put(hole, item, key)
}

func (q *queue[T]) put(i int, item T, key int64) {
	q.items[i], q.keys[i], *q.place(item) = item, key, int32(i+1)
}

// below reports whether the first item's key is less than limit.
func (q *queue[T]) below(limit int64) bool { return len(q.keys) > 0 && q.keys[0] < limit }

// ring is the lanes that take turns, linked through themselves.
type ring struct {
	front *lane
	len   int
}

// set adds a lane at the back, leaves it where it is, or takes it out.
func (r *ring) set(n *lane, in bool) {
	switch {
	case in == (n.after != nil):
	case !in:
		n.before.after, n.after.before = n.after, n.before
		if r.len--; r.len == 0 {
			r.front = nil
		} else if r.front == n {
			r.front = n.after
		}
		n.before, n.after = nil, nil
	case r.front == nil:
		n.before, n.after, r.front, r.len = n, n, n, 1
	default:
		n.before, n.after = r.front.before, r.front
		n.before.after, n.after.before = n, n
		r.len++
	}
}

// tally counts finished tasks by offset, in buckets that widen as needed.
type tally struct {
	base   int64
	high   int64 // exclusive: nothing is finished from here on
	shift  uint
	counts [128]int64
}

func (t *tally) add(offset int64) {
	t.high = max(t.high, offset+1)
	for t.bucket(offset) >= int64(len(t.counts)) {
		old := t.counts
		t.counts = [len(old)]int64{}
		for i, n := range old {
			t.counts[i/2] += n
		}
		t.shift++
	}
	t.counts[t.bucket(offset)]++
}

func (t *tally) bucket(offset int64) int64 { return max(offset-t.base, 0) >> t.shift }

// forget drops the counts below an offset.
func (t *tally) forget(offset int64) {
	if offset >= t.high {
		*t = tally{base: offset}
		return
	}
	n := t.bucket(offset)
	clear(t.counts[copy(t.counts[:], t.counts[n:]):])
	t.base += n << t.shift
}

// from counts those at or past an offset, erring upward by part of a bucket.
func (t *tally) from(offset int64) (sum int64) {
	if offset >= t.high {
		return 0
	}
	for _, n := range t.counts[t.bucket(offset):] {
		sum += n
	}
	return sum
}

// A burst makes maps and slices grow, and neither shrinks by itself. The buffer
// does not count that slack, so it is given back from this size up.
const slackFrom = 256

// tight returns the slice, or a copy if it uses under a quarter of its capacity.
func tight[T any](items []T) []T {
	if cap(items) < slackFrom || len(items) >= cap(items)/4 {
		return items
	}
	return append([]T(nil), items...)
}

// drop deletes a key from a map, and replaces the map if it has under a quarter
// of the most entries that it had, which peak remembers.
func drop[K comparable, V any](m *map[K]V, key K, peak *int) {
	*peak = max(*peak, len(*m))
	if delete(*m, key); *peak >= slackFrom && len(*m) < *peak/4 {
		smaller := make(map[K]V, len(*m))
		maps.Copy(smaller, *m)
		*m, *peak = smaller, len(smaller)
	}
}
