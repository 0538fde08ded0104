package work

import "sync"

// Lists of tasks would be most of a busy sidecar's garbage, so they are reused.
const shortList, longList = 16, 1024

var (
	shortLists = sync.Pool{New: func() any { return new([shortList]Task) }}
	longLists  = sync.Pool{New: func() any { return new([longList]Task) }}
)

// Grow appends a zero task, in recycled memory. Begin with nil.
func Grow(tasks []Task) []Task {
	switch len(tasks) {
	case 0:
		tasks = shortLists.Get().(*[shortList]Task)[:0]
	case shortList:
		short := tasks
		tasks = append(longLists.Get().(*[longList]Task)[:0], short...)
		Recycle(short)
	}
	return append(tasks, Task{})
}

// Recycle gives up a list that a pull returned. It must not be used again.
func Recycle(tasks []Task) {
	switch cap(tasks) {
	case shortList:
		clear(tasks)
		shortLists.Put((*[shortList]Task)(tasks[:shortList]))
	case longList:
		clear(tasks)
		longLists.Put((*[longList]Task)(tasks[:longList]))
	}
}
