package dispatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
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
	if !d.fresh(now) {
		return nil, nil
	}
	d.lastTake = now
	live, unlimited := 0, false
	for _, s := range streams {
		d.gather(now, s, t.Key)
		for _, p := range s.sources {
			p.ledger.Prefetch(s.index, t.Max/len(s.sources)/len(streams))
		}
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
			tasks = work.Append(tasks, p.task(s, &grant))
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
