package block

import (
	"iter"

	"github.com/keyfan/keyfan/internal/kafka/batch"
)

// None is the offset of a task that does not exist.
const None int64 = -1

// Account sums up the lists of one stream on one partition.
type Account struct {
	Loaded      int64 // tasks in memory
	Parked      int64 // tasks that are only in Kafka
	Estimated   bool  // Parked is not an exact count
	ParkedLists int

	store  *Store
	stream int
}

// Account returns an empty account for a stream.
func (s *Store) Account(stream int) Account { return Account{store: s, stream: stream} }

// Keep copies a record to memory, as a task that is in no list.
func (a *Account) Keep(r *batch.Record, hash uint64) Task {
	return Task{a.store.blockFor(a.stream, encodedSize(r)).write(r, hash)}
}

func (a *Account) charge(bytes int) { a.store.Budget.Add(a.stream, int64(bytes)) }

// List is tasks in offset order. The first are loaded, in memory, and the others
// are parked: the list knows only which stretches of the log hold them.
type List struct {
	account *Account

	spans  []span // from head on, they hold the loaded tasks
	head   int
	loaded int
	bytes  int64

	parked []stretch
	count  int64 // of the parked tasks, or 0 if unknown
	stamp  int64 // about the timestamp of the first of them, or 0
}

// A list of longList tasks gets blocks of its own, each a quarter of its size, so
// that it pins nobody else's and parking it frees them. Shorter lists share blocks.
const longList = 64

// Open prepares an empty list for use.
func (l *List) Open(a *Account) { l.account = a }

// Len counts the loaded tasks.
func (l *List) Len() int { return l.loaded }

// Bytes is the size of the loaded tasks.
func (l *List) Bytes() int64 { return l.bytes }

// Count counts the tasks, loaded or parked, as far as they are known.
func (l *List) Count() int64 { return int64(l.loaded) + l.count }

// Empty reports whether the list has no task, loaded or parked.
func (l *List) Empty() bool { return l.loaded == 0 && !l.Parked() }

// First is the first loaded task. There must be one.
func (l *List) First() Task { return l.spans[l.head].first() }

// Next is the offset from which the list's tasks lie (inclusive), or None.
func (l *List) Next() int64 {
	if l.loaded > 0 {
		return l.First().Offset()
	}
	return l.Tail()
}

// Oldest is about the timestamp of the first task, or 0 if it is not known.
func (l *List) Oldest() int64 {
	if l.loaded > 0 {
		return l.First().Timestamp()
	}
	return l.stamp
}

// All yields the loaded tasks. The loop must not change the list.
func (l *List) All() iter.Seq[Task] {
	return func(yield func(Task) bool) {
		for _, s := range l.spans[l.head:] {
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

// Append adds a record after all the list's tasks. Behind parked ones it is parked too.
func (l *List) Append(r *batch.Record, hash uint64) {
	if l.Parked() {
		l.Leave(r.Offset, r.Timestamp)
		return
	}
	l.push(l.blockFor(encodedSize(r)).write(r, hash))
}

// Adopt is Append for a task that was popped from another list.
func (l *List) Adopt(t Task) {
	switch {
	case l.Parked():
		l.Leave(t.Offset(), t.Timestamp())
		t.Release()
	case l.loaded >= longList && t.size() < len(t.block.data):
		l.push(t.moveTo(l.blockFor(t.size())))
	default: // the list is short, or the task is alone in its block
		l.push(t.span)
	}
}

func (l *List) blockFor(size int) *block {
	store := l.account.store
	if l.loaded < longList {
		return store.blockFor(l.account.stream, size)
	}
	if last := l.spans[len(l.spans)-1]; last.block.own && int(last.to) == len(last.block.data) && last.block.fits(size) {
		return last.block
	}
	records := max(int(min(l.bytes/4, int64(2*store.size)))/size, 1)
	return store.newBlock(l.account.stream, records*size, true)
}

// push adds one task to the loaded ones.
func (l *List) push(s span) {
	l.tally(1, s.size())
	if n := len(l.spans); n > 0 && l.spans[n-1].block == s.block && l.spans[n-1].to == s.from {
		l.spans[n-1].to = s.to
		return
	}
	if n := len(l.spans); n == cap(l.spans) && l.head > n/2 {
		l.spans, l.head = l.spans[:copy(l.spans, l.spans[l.head:])], 0
		clear(l.spans[len(l.spans):n])
	}
	l.spans = append(l.spans, s)
	l.account.charge(spanCost)
}

func (l *List) tally(tasks, bytes int) {
	l.loaded += tasks
	l.bytes += int64(bytes)
	l.account.Loaded += int64(tasks)
}

// Pop takes the first loaded task out. Release it, or give it to another list.
func (l *List) Pop() Task {
	t := l.First()
	l.tally(-1, -t.size())
	if s := &l.spans[l.head]; t.to < s.to {
		s.from = t.to
		return t
	}
	l.spans[l.head] = span{}
	l.head++
	l.account.charge(-spanCost)
	l.trim()
	return t
}

// trim gives back the room of spans that are gone, which nothing counts.
func (l *List) trim() {
	switch left := l.spans[l.head:]; {
	case cap(l.spans) > 2*longList && len(left) < cap(l.spans)/8:
		l.spans, l.head = append([]span(nil), left...), 0
	case len(left) == 0:
		l.spans, l.head = l.spans[:0], 0
	}
}

// dropFrom removes the loaded tasks from an offset on, and shows each to dropped.
func (l *List) dropFrom(offset int64, dropped func(Task)) {
	kept := l.head
	for i := l.head; i < len(l.spans); i++ {
		s := &l.spans[i]
		end := s.from
		for rest := *s; rest.from < rest.to; {
			t := rest.first()
			if rest.from = t.to; t.Offset() < offset {
				end, kept = t.to, i+1
				continue
			}
			dropped(t)
			l.tally(-1, -t.size())
			t.Release()
		}
		s.to = end
	}
	l.account.charge((kept - len(l.spans)) * spanCost)
	clear(l.spans[kept:])
	l.spans = l.spans[:kept]
	l.trim()
}

// Compact moves the loaded tasks out of blocks that are partly waste.
func (l *List) Compact() {
	for i := l.head; i < len(l.spans); i++ {
		l.spans[i] = l.spans[i].compacted()
	}
}
