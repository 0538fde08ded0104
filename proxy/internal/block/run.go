package block

import "iter"

// run is tasks in memory, in offset order.
type run struct {
	spans []span // from head on, they hold the tasks
	head  int
	len   int
	bytes int64
}

// A run of longRun tasks gets blocks of its own, each a quarter of its size, so
// that it pins nobody else's and parking it frees them. Shorter runs share blocks.
const longRun = 64

func (r *run) first() Task { return r.spans[r.head].first() }

func (r *run) all() iter.Seq[Task] {
	return func(yield func(Task) bool) {
		for _, s := range r.spans[r.head:] {
			for s.from < s.to {
				t := s.first()
				if !yield(t) {
					return
				}
				s.from = t.to
			}
		}
	}
}

func (r *run) blockFor(a *Account, size int) *block {
	if r.len < longRun {
		return a.store.blockFor(a.stream, size)
	}
	if last := r.spans[len(r.spans)-1]; last.block.own && int(last.to) == len(last.block.data) && last.block.fits(size) {
		return last.block
	}
	records := max(int(min(r.bytes/4, int64(2*a.store.size)))/size, 1)
	return a.store.newBlock(a.stream, records*size, true)
}

// push adds a span of so many tasks at the end.
func (r *run) push(a *Account, s span, tasks int) {
	r.tally(a, tasks, s.size())
	if n := len(r.spans); n > 0 && r.spans[n-1].block == s.block && r.spans[n-1].to == s.from {
		r.spans[n-1].to = s.to
		return
	}
	if n := len(r.spans); n == cap(r.spans) && r.head > n/2 {
		r.spans, r.head = r.spans[:copy(r.spans, r.spans[r.head:])], 0
		clear(r.spans[len(r.spans):n])
	}
	r.spans = append(r.spans, s)
	a.charge(spanCost)
}

func (r *run) tally(a *Account, tasks, bytes int) {
	r.len += tasks
	r.bytes += int64(bytes)
	a.Held += int64(tasks)
}

func (r *run) pop(a *Account) Task {
	t := r.first()
	r.tally(a, -1, -t.size())
	if s := &r.spans[r.head]; t.to < s.to {
		s.from = t.to
		return t
	}
	r.spans[r.head] = span{}
	r.head++
	a.charge(-spanCost)
	r.trim()
	return t
}

// trim gives back the room of spans that are gone, which nothing counts.
func (r *run) trim() {
	switch left := r.spans[r.head:]; {
	case cap(r.spans) > 2*longRun && len(left) < cap(r.spans)/8:
		r.spans, r.head = append([]span(nil), left...), 0
	case len(left) == 0:
		r.spans, r.head = r.spans[:0], 0
	}
}

// dropFrom removes the tasks from an offset on, and shows each to dropped.
func (r *run) dropFrom(a *Account, offset int64, dropped func(Task)) {
	kept := r.head
	for i := r.head; i < len(r.spans); i++ {
		s := &r.spans[i]
		end := s.from
		for rest := *s; rest.from < rest.to; {
			t := rest.first()
			if rest.from = t.to; t.Offset() < offset {
				end, kept = t.to, i+1
				continue
			}
			dropped(t)
			r.tally(a, -1, -t.size())
			t.Release()
		}
		s.to = end
	}
	a.charge((kept - len(r.spans)) * spanCost)
	clear(r.spans[kept:])
	r.spans = r.spans[:kept]
	r.trim()
}

func (r *run) compact() {
	for i := r.head; i < len(r.spans); i++ {
		r.spans[i] = r.spans[i].compacted()
	}
}
