package ledger

import (
	"math/bits"
	"slices"
)

const (
	maxSpareTasks = 1024
	// maxSpareData is the largest record whose memory is reused.
	maxSpareData = 32 << 10
	// idleSpareBytes is what an empty buffer may keep.
	idleSpareBytes = 16 << 10
)

// spares is the memory of acked tasks, kept for new ones. Behind a backlog the
// heap is near its limit, so a little garbage has the whole buffer marked again.
type spares struct {
	tasks []*openTask // zeroed
	data  [][][]byte  // by size class
	bytes int64       // of data; it lies in the part of the buffer that is not in use
}

func pop[T any](list *[]T) (item T) {
	last := len(*list) - 1
	item, (*list)[last] = (*list)[last], item
	*list = (*list)[:last]
	return item
}

func (b *Buffer) newOpenTask() *openTask {
	if len(b.spare.tasks) == 0 {
		return new(openTask)
	}
	return pop(&b.spare.tasks)
}

// recycle takes a task that has been removed, unless a pass may still list it.
func (l *Ledger) recycle(o *openTask) {
	if s := &l.buffer.spare; l.pass == nil && len(s.tasks) < maxSpareTasks {
		*o = openTask{}
		s.tasks = append(s.tasks, o)
	}
}

// sizeClass rounds a size up, in steps of 16 bytes and later of an eighth at most.
func sizeClass(size int) (class, rounded int) {
	shift := max(bits.Len(uint(max(size-1, 0)))-4, 4)
	steps := (size + 1<<shift - 1) >> shift
	return (shift-4)*8 + steps, steps << shift
}

func spareCost(data []byte) int64 { return int64(cap(data)) + 32 }

// newData returns an empty slice, never nil, with room for size bytes.
func (b *Buffer) newData(size int) []byte {
	s := &b.spare
	if size <= maxSpareData {
		var class int
		if class, size = sizeClass(size); class < len(s.data) && len(s.data[class]) > 0 {
			data := pop(&s.data[class])
			s.bytes -= spareCost(data)
			return data[:0]
		}
	}
	if b.Used()+s.bytes > b.cfg.Limit {
		s.data, s.bytes = nil, 0 // they are of other sizes
	}
	return slices.Grow([]byte{}, size)
}

// recycleData takes what newData returned, once nothing reads it any more.
func (b *Buffer) recycleData(data []byte) {
	s := &b.spare
	if s.bytes > idleSpareBytes && b.records.Used() == 0 {
		s.data, s.bytes = nil, 0
	}
	if len(data) == 0 || len(data) > maxSpareData || s.bytes >= b.eighths(2) {
		return
	}
	class, _ := sizeClass(len(data))
	for len(s.data) <= class {
		s.data = append(s.data, nil)
	}
	s.data[class] = append(s.data[class], data)
	s.bytes += spareCost(data)
}
