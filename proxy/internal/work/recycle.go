package work

import "sync"

// Lists of tasks are a large part of a busy sidecar's garbage, so long ones are reused.
const shortList, longList = 16, 512

var longLists = sync.Pool{New: func() any { return new([longList]Task) }}

// Append is append, into recycled memory once the list is long.
func Append(tasks []Task, t Task) []Task {
	if len(tasks) == shortList {
		list, _ := longLists.Get().(*[longList]Task)
		tasks = append(list[:0], tasks...)
	}
	return append(tasks, t)
}

// Recycle gives up a list that a pull returned. It must not be used again.
func Recycle(tasks []Task) {
	if cap(tasks) == longList {
		clear(tasks)
		longLists.Put((*[longList]Task)(tasks[:longList]))
	}
}
