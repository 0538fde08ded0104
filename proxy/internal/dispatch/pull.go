package dispatch

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/batch"
	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// named returns the stream of that name, or all for the empty name.
func (d *Dispatcher) named(name string) ([]*stream, error) {
	if name == "" {
		return d.streams, nil
	}
	for i, s := range d.streams {
		if s.Name == name {
			return d.streams[i : i+1], nil
		}
	}
	var names []string
	for _, s := range d.streams {
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("%w %q: the streams are %q", work.ErrUnknownStream, name, names)
}

// Take leases what is ready. Streams take turns, and so do each one's partitions.
func (d *Dispatcher) Take(_ context.Context, t work.Take) ([]work.Task, error) {
	streams, err := d.named(t.Stream)
	if err != nil {
		return nil, err
	}
	now := d.lock()
	defer d.unlock(now)
	if !d.cfg.Fresh(now) {
		return nil, nil
	}
	d.lastTake = now
	live, unlimited := 0, false
	for _, s := range streams {
		d.gather(now, s, t.Key)
		live += min(len(s.sources), 1)
		unlimited = unlimited || s.allowed > 0
	}
	var tasks []work.Task
	pull := ledger.Pull{Key: t.Key, Lease: t.Lease, Holder: t.Holder}
	for bytes := 0; live > 0 && len(tasks) < t.Max && (bytes < t.MaxBytes || t.MaxBytes == 0); {
		s := streams[0]
		if len(streams) > 1 {
			d.streamTurn++
			s = streams[d.streamTurn%len(streams)]
		}
		if len(s.sources) == 0 {
			continue
		}
		at := s.taken % len(s.sources)
		p := s.sources[at]
		pull.Stream, pull.Gate = s.index, d.gateFor(s, p)
		if grant, ok := p.ledger.Take(now, &pull); ok {
			if len(tasks) == 1 {
				tasks = slices.Grow(tasks, min(t.Max, 512)-1)
			}
			tasks = append(tasks, p.task(s, &grant))
			bytes += len(grant.Key) + len(grant.Value) + len(grant.Headers)
			s.last = p
			if s.taken++; s.taken == s.allowed {
				s.sources = s.sources[:0]
			}
		} else {
			s.sources = slices.Delete(s.sources, at, at+1)
		}
		if len(s.sources) == 0 {
			live--
		}
	}
	for _, s := range streams {
		d.spend(now, s, s.taken)
	}
	if len(tasks) == 0 && unlimited && d.pause.over != nil {
		d.pause.overruled = true // a pull that does not wait is idle all the same
	}
	return tasks, nil
}

// gather lists the partitions that have a task for a stream, beginning after
// the one that it last took from.
func (d *Dispatcher) gather(now time.Time, s *stream, key []byte) {
	s.sources, s.taken, s.allowed = s.sources[:0], 0, d.allowed(now, s)
	if s.allowed == 0 {
		return
	}
	first := slices.Index(d.partitions, s.last) + 1
	for i := range d.partitions {
		if p := d.partitions[(first+i)%len(d.partitions)]; !p.frozen && p.ledger.Ready(s.index, key) {
			s.sources = append(s.sources, p)
		}
	}
}

func (p *Partition) task(s *stream, g *ledger.Grant) work.Task {
	source := p.letter(g.Record)
	return work.Task{
		ID: work.ID{
			Topic: p.TopicID, Redriven: p.Redriven, Partition: p.Index,
			Offset: g.Offset, KeyHash: g.Hash, Attempt: g.Attempt, Nonce: g.Nonce,
		},
		Stream: s.Name, Topic: source.Topic, Partition: source.Partition, Offset: source.Offset,
		Timestamp: source.Timestamp, Key: source.Key, Value: source.Value, Headers: source.Headers, Lease: g.Lease,
	}
}

// letter is a record as it was first written: for a redriven one, its source.
func (p *Partition) letter(r batch.Record) deadletter.Letter {
	if p.Redriven {
		if source, _, ok := deadletter.Redriven(r, p.d.cfg.Group); ok {
			return source
		}
	}
	return deadletter.Letter{Record: r, Topic: p.Topic, Partition: p.Index}
}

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
		signal(w.ready)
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
	d                    *Dispatcher
	now                  time.Time
	seen, limited, ready uint64 // by stream index
}

func (d *Dispatcher) newSurvey(now time.Time) *survey { return &survey{d: d, now: now} }

// finds reports whether there is a task for w, and else whether the reason is a
// lack of tasks and not a limit.
func (v *survey) finds(w *watcher) (found, lacking bool) {
	if !v.d.cfg.Fresh(v.now) {
		return false, false
	}
	for _, s := range w.streams {
		bit := uint64(1) << s.index
		if v.seen&bit == 0 {
			v.seen |= bit
			if v.d.allowed(v.now, s) == 0 {
				v.limited |= bit
			} else if v.d.ready(s, nil) {
				v.ready |= bit
			}
		}
		if v.limited&bit != 0 {
			continue
		}
		if w.key == nil && v.ready&bit != 0 || w.key != nil && v.d.ready(s, w.key) {
			return true, false
		}
		lacking = true
	}
	return false, lacking
}

func (d *Dispatcher) ready(s *stream, key []byte) bool {
	return slices.ContainsFunc(d.partitions, func(p *Partition) bool { return !p.frozen && p.ledger.Ready(s.index, key) })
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
				signal(w.ready)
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
		constrained := idle > 0 && d.allowed(now, s) > 0 && !d.ready(s, nil) &&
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
