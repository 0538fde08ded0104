package ledger

import (
	"container/heap"
	"maps"
)

// queue is a priority queue whose items remember their place in it.
type queue[T any] struct {
	items []T
	key   func(T) int64
	place func(T) *int32 // the item's index plus one, or 0 while it is outside
}

func (q *queue[T]) Len() int           { return len(q.items) }
func (q *queue[T]) Less(i, j int) bool { return q.key(q.items[i]) < q.key(q.items[j]) }

func (q *queue[T]) Swap(i, j int) {
	q.items[i], q.items[j] = q.items[j], q.items[i]
	*q.place(q.items[i]), *q.place(q.items[j]) = int32(i+1), int32(j+1)
}

func (q *queue[T]) Push(x any) {
	item, _ := x.(T)
	q.items = append(q.items, item)
	*q.place(item) = int32(len(q.items))
}

func (q *queue[T]) Pop() any {
	var zero T
	last := len(q.items) - 1
	item := q.items[last]
	q.items[last] = zero
	q.items = tight(q.items[:last])
	*q.place(item) = 0
	return item
}

// set puts the item in its place, or takes it out.
func (q *queue[T]) set(item T, in bool) {
	switch place := int(*q.place(item)); {
	case in && place == 0:
		heap.Push(q, item)
	case in:
		heap.Fix(q, place-1)
	case place != 0:
		heap.Remove(q, place-1)
	}
}

// below reports whether the first item's key is less than limit.
func (q *queue[T]) below(limit int64) bool { return len(q.items) > 0 && q.key(q.items[0]) < limit }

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
