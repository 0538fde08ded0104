package dispatch

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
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
	if t.Key != nil {
		d.indexKeys()
	}
	unlimited := false
	for _, s := range streams {
		s.allowed, s.taken = d.allowed(now, s), 0
		unlimited = unlimited || s.allowed > 0
	}
	var tasks []work.Task
	pull := ledger.Pull{Key: t.Key, Lease: t.Lease, Holder: t.Holder, Gate: d.gate}
	for bytes := 0; len(tasks) < t.Max && (bytes < t.MaxBytes || t.MaxBytes == 0); {
		s, p := d.nextSource(streams, t.Key)
		if p == nil {
			break
		}
		share := p.ledger.Streams[s.Index]
		grant, ok := share.Take(now, &pull)
		s.ready.Set(&p.ready[s.Index], false) // the other partitions go first next time
		s.ready.Set(&p.ready[s.Index], share.Ready())
		if ok {
			tasks = work.Append(tasks, p.task(s, &grant))
			bytes += len(grant.Key) + len(grant.Value) + len(grant.Headers)
			s.taken++
		}
	}
	for _, s := range streams {
		d.spend(now, s, s.taken)
	}
	if len(tasks) == 0 && unlimited {
		if d.buffer.FoundNothing(); t.Key != nil {
			d.seek(streams, t.Key)
		}
	}
	return tasks, nil
}

// nextSource returns the next stream in turn that has a task, and the partition of that task.
func (d *Dispatcher) nextSource(streams []*stream, key []byte) (*stream, *Partition) {
	for range streams {
		s := streams[0]
		if len(streams) > 1 {
			d.streamTurn++
			s = streams[d.streamTurn%len(streams)]
		}
		if s.taken == s.allowed {
			continue
		}
		if p := d.source(s, key); p != nil {
			return s, p
		}
	}
	return nil, nil
}

// source returns the partition whose turn it is among those that have a task of a
// stream, or nil. key is nil for any.
func (d *Dispatcher) source(s *stream, key []byte) *Partition {
	if key == nil {
		return s.ready.Front()
	}
	lanes := s.LanesOf(checkpoint.Hash(key))
	for n := range lanes.All() {
		if p := d.byLedger[n.Stream.Ledger]; !p.frozen && n.Offers(key) {
			return p
		}
	}
	return nil
}

// seek has a key looked for in the backlogs that are not in memory.
func (d *Dispatcher) seek(streams []*stream, key []byte) {
	for _, s := range streams {
		if s.deep.Len() == 0 || !d.cfg.Reaches(key, s.Index) {
			continue
		}
		for p := range s.deep.All() {
			if !d.buffer.MaySeek() {
				return
			}
			p.ledger.Streams[s.Index].Seek(key)
		}
	}
}

func (d *Dispatcher) indexKeys() {
	if book := d.buffer.Book; !book.Indexed {
		book.IndexKeys(slices.Collect(maps.Keys(d.byLedger)))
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
