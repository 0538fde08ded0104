package block

import (
	"iter"
	"slices"
)

// spilled is the middle part of a list.
type spilled struct {
	extents []*Extent
	tasks   int   // in extents
	back    run   // the tasks that came after those
	last    int64 // the offset of the last task
}

// spilledCost is the memory of that struct, and of its owner's state for the list.
const spilledCost = 224

// Spilled reports whether the list has a spilled part.
func (l *List) Spilled() bool { return l.spilled != nil }

// Extents is the part that is on disk, or on its way there. Read it only.
func (l *List) Extents() []*Extent {
	if !l.Spilled() {
		return nil
	}
	return l.spilled.extents
}

// Back yields the tasks that wait in memory behind the extents, and gives their size.
func (l *List) Back() (tasks iter.Seq[Task], bytes int64) {
	if !l.Spilled() {
		return func(func(Task) bool) {}, 0
	}
	return l.spilled.back.all(), l.spilled.back.bytes
}

// InMemory is the size of the loaded tasks and of those of Back.
func (l *List) InMemory() int64 {
	if !l.Spilled() {
		return l.loaded.bytes
	}
	return l.loaded.bytes + l.spilled.back.bytes
}

// Spill moves the loaded tasks from an offset on to extents, and shows each to
// dropped. It also moves all of Back. New extents get the owner.
func (l *List) Spill(offset int64, owner any, dropped func(Task)) {
	a := l.account
	if !l.Spilled() {
		l.spilled = &spilled{}
		a.remember(spilledCost)
		a.store.SpilledLists++
	}
	s, size := l.spilled, int32(min(max(l.InMemory()/8, leastExtent), mostExtent))
	add := func(extents []*Extent, t Task) []*Extent {
		n := len(extents) - 1
		// Adding to a written extent writes it again, which is worth it only for a small one.
		if n < 0 || extents[n].Busy || extents[n].bytes >= size || extents[n].Pieces == nil && extents[n].bytes >= leastExtent/2 {
			extents = append(extents, a.newExtent(t, owner))
		}
		extents[len(extents)-1].add(t)
		s.tasks, s.last, a.Held = s.tasks+1, max(s.last, t.Offset()), a.Held+1
		return extents
	}
	var front []*Extent
	l.loaded.dropFrom(a, offset, func(t Task) {
		dropped(t)
		front = add(front, t)
	})
	s.extents = slices.Insert(s.extents, 0, front...)
	s.back.dropFrom(a, 0, func(t Task) { s.extents = add(s.extents, t) })
	l.tidySpilled()
}

// Unspill loads the list's first extent from its data, and shows each task to loaded.
func (l *List) Unspill(data []byte, loaded func(Task)) {
	s := l.spilled
	e := s.extents[0]
	s.extents[0], s.extents = nil, s.extents[1:]
	s.tasks -= int(e.tasks)
	l.account.Held -= int64(e.tasks)
	added := run{spans: []span{e.load(data)}}
	l.loaded.push(l.account, added.spans[0], int(e.tasks))
	l.tidySpilled()
	for t := range added.all() {
		loaded(t)
	}
}

// LoadBack loads about an extent's worth of Back, when no extent is left before it.
func (l *List) LoadBack(loaded func(Task)) {
	for s, bytes := l.spilled, 0; s.back.len > 0 && bytes < min(8*l.account.store.size, mostExtent); {
		t := s.back.pop(l.account)
		l.loaded.push(l.account, t.span, 1)
		bytes += t.size()
		loaded(t)
	}
	l.tidySpilled()
}

// dropSpilled removes the extents and the tasks of Back that reach an offset or lie
// past it, and shows what each covered to dropped.
func (l *List) dropSpilled(offset int64, dropped func(s stretch, tasks, timestamp int64)) {
	s := l.spilled
	if s == nil || s.last < offset {
		return
	}
	kept := slices.IndexFunc(s.extents, func(e *Extent) bool { return e.last >= offset })
	if s.last = offset - 1; kept >= 0 {
		s.last = s.extents[kept].first - 1
		for _, e := range s.extents[kept:] {
			dropped(stretch{e.first, e.last + 1}, int64(e.tasks), e.stamp)
			s.tasks -= int(e.tasks)
			l.account.Held -= int64(e.tasks)
			e.Drop()
		}
		s.extents = slices.Delete(s.extents, kept, len(s.extents))
	}
	s.back.dropFrom(l.account, offset, func(t Task) { dropped(stretch{t.Offset(), t.Offset() + 1}, 1, t.Timestamp()) })
	l.tidySpilled()
}

func (l *List) tidySpilled() {
	if s := l.spilled; len(s.extents) == 0 && s.back.len == 0 {
		l.spilled = nil
		l.account.remember(-spilledCost)
		l.account.store.SpilledLists--
	}
}
