package dispatch

import (
	"container/list"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// watcher is a waiting pull.
type watcher struct {
	streams []*stream
	key     []byte
	ready   chan struct{}
}

// Watch registers a waiting pull; see work.Local.
func (d *Dispatcher) Watch(want work.Want) (ready <-chan struct{}, stop func()) {
	streams, _ := d.named(want.Stream) // Take reports an unknown stream
	w := &watcher{streams: streams, key: want.Key, ready: make(chan struct{}, 1)}
	now := d.lock()
	defer d.unlock(now)
	element := d.watchers.PushBack(w)
	if found, _ := d.newSurvey(now).finds(w); found {
		wake.Signal(w.ready)
	}
	return w.ready, func() {
		now := d.lock()
		defer d.unlock(now)
		d.watchers.Remove(element)
	}
}

// survey answers for many watchers whether they would find a task, looking at
// each stream once.
type survey struct {
	d             *Dispatcher
	now           time.Time
	seen, limited uint64 // by stream index
}

func (d *Dispatcher) newSurvey(now time.Time) *survey { return &survey{d: d, now: now} }

// finds reports whether there is a task for w, and else whether the reason is a
// lack of tasks and not a limit.
func (v *survey) finds(w *watcher) (found, lacking bool) {
	if !v.d.fresh(v.now) {
		return false, false
	}
	for _, s := range w.streams {
		bit := uint64(1) << s.index
		if v.seen&bit == 0 {
			v.seen |= bit
			if v.d.gather(v.now, s, nil); s.allowed == 0 {
				v.limited |= bit
			}
		}
		if v.limited&bit != 0 {
			continue
		}
		// A partition that has no task for any key has none for this one.
		if slices.ContainsFunc(s.sources, func(p *Partition) bool { return w.key == nil || p.ledger.Ready(s.index, w.key) }) {
			return true, false
		}
		lacking = true
	}
	return false, lacking
}

func (d *Dispatcher) ready(s *stream) bool {
	return slices.ContainsFunc(d.partitions, func(p *Partition) bool { return !p.frozen && p.ledger.Ready(s.index, nil) })
}

func watcherOf(e *list.Element) *watcher {
	w, _ := e.Value.(*watcher)
	return w
}

// wakeWatcher wakes one watcher for which there is a task. Its Take wakes the next.
func (d *Dispatcher) wakeWatcher(now time.Time) {
	v := d.newSurvey(now)
	for e := d.watchers.Front(); e != nil; e = e.Next() {
		if w := watcherOf(e); len(w.ready) == 0 {
			if found, _ := v.finds(w); found {
				wake.Signal(w.ready)
				d.watchers.MoveToBack(e)
				return
			}
		}
	}
}

// starving reports whether a pull waits for want of tasks.
func (d *Dispatcher) starving(now time.Time) bool {
	v := d.newSurvey(now)
	for e := d.watchers.Front(); e != nil; e = e.Next() {
		if _, lacking := v.finds(watcherOf(e)); lacking {
			return true
		}
	}
	return false
}

// explainIdleWorkers says so when workers have waited for a while although
// there are tasks, because each key is running as many as it may.
func (d *Dispatcher) explainIdleWorkers(now time.Time) {
	for _, s := range d.streams {
		idle := 0
		for e := d.watchers.Front(); e != nil; e = e.Next() {
			if w := watcherOf(e); w.key == nil && slices.Contains(w.streams, s) {
				idle++
			}
		}
		constrained := idle > 0 && d.allowed(now, s) > 0 && !d.ready(s) &&
			slices.ContainsFunc(d.partitions, func(p *Partition) bool { return p.ledger.Constrained(s.index) })
		switch {
		case !constrained:
			s.idleSince = now
		case now.Sub(s.idleSince) > 5*time.Second && now.Sub(s.idleLogged) > 10*time.Minute:
			s.idleLogged = now
			d.cfg.Log.Warn("workers are idle only because of concurrency: every key with waiting tasks is running as many "+
				"as it may. Raise it if a key's tasks need not run in order", "stream", s.Name, "concurrency", s.Concurrency, "waiting_pulls", idle)
		}
	}
}
