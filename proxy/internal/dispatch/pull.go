package dispatch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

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

// Take leases what is ready; see work.Owner.
func (d *Dispatcher) Take(ctx context.Context, t work.Take) ([]work.Task, error) {
	streams, err := d.named(t.Stream)
	if err != nil {
		return nil, err
	}
	tasks, unsaved := d.take(streams, &t)
	if unsaved == nil {
		return tasks, nil
	}
	d.awaitCommit(ctx, unsaved, ledger.ConfirmWithin)
	return d.confirm(tasks, unsaved, ctx.Err() == nil), nil
}

// take lets streams take turns, and so each one's partitions. It also returns what
// must be committed before the tasks are passed on.
func (d *Dispatcher) take(streams []*stream, t *work.Take) (tasks []work.Task, unsaved awaited) {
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
	pull := ledger.Pull{Key: t.Key, ByOrder: t.ByOrder, PerKey: t.PerKey, Lease: t.Lease, Holder: t.Holder, Gate: d.gate}
	for bytes, full := 0, t.Max == 0; !full; {
		s, p := d.nextSource(streams, &t.Want)
		if p == nil {
			break
		}
		share, before := p.ledger.Streams[s.Index], len(tasks)
		pull.MaySeek = t.Key != nil && d.buffer.MaySeek()
		for grant, ok := share.Take(now, &pull); ok; grant, ok = share.TakeNext(now, &pull) {
			tasks = work.Grow(tasks)
			task := &tasks[len(tasks)-1]
			p.describe(task, s, &grant)
			bytes += task.Size()
			full = len(tasks) == t.Max || t.MaxBytes > 0 && bytes >= t.MaxBytes
			if s.taken++; full || s.taken == s.allowed || t.PerKey <= 1 {
				break
			}
		}
		s.ready.Set(&p.ready[s.Index], false) // the other partitions go first next time
		s.ready.Set(&p.ready[s.Index], share.Ready())
		if s.Totals.Sync && len(tasks) > before {
			p.collect()
			unsaved = unsaved.add(p, p.version)
		}
	}
	for _, s := range streams {
		if d.spend(now, s, s.taken); s.taken > 0 {
			s.readySince, s.pulledByName = time.Time{}, t.Stream != ""
		}
	}
	if t.Key != nil {
		d.reviewQueuesOfKey(checkpoint.Hash(t.Key), streams...)
	}
	if len(tasks) == 0 && unlimited {
		if d.buffer.FoundNothing(); t.Key != nil {
			d.seek(streams, &t.Want)
		}
	}
	return tasks, unsaved
}

// nextSource returns the next stream in turn that has a task, and the partition of that task.
func (d *Dispatcher) nextSource(streams []*stream, want *work.Want) (*stream, *Partition) {
	for range streams {
		s := streams[0]
		if len(streams) > 1 {
			d.streamTurn++
			s = streams[d.streamTurn%len(streams)]
		}
		if s.taken == s.allowed {
			continue
		}
		if p := d.source(s, want); p != nil {
			return s, p
		}
	}
	return nil, nil
}

// source returns the partition whose turn it is among those that have a wanted task
// of a stream, or nil.
func (d *Dispatcher) source(s *stream, want *work.Want) *Partition {
	if want.Key == nil {
		return s.ready.Front()
	}
	for n := range s.Offering(want.Key, want.ByOrder) {
		if p := d.byLedger[n.Stream.Ledger]; p.serves(s) {
			return p
		}
	}
	return nil
}

// seek has a key's lane looked for in the backlogs that are not in memory. Where a
// stream orders by a field, a record key names no lane.
func (d *Dispatcher) seek(streams []*stream, want *work.Want) {
	for _, s := range streams {
		if s.deep.Len() == 0 || s.Totals.Order != 0 && !want.ByOrder || s.Totals.Order == 0 && !d.cfg.Reaches(want.Key, s.Index) {
			continue
		}
		for p := range s.deep.All() {
			if !d.buffer.MaySeek() {
				return
			}
			p.ledger.Streams[s.Index].Seek(want.Key)
		}
	}
}

func (d *Dispatcher) indexKeys() {
	if book := d.buffer.Book; !book.Indexed {
		book.IndexKeys(slices.Collect(maps.Keys(d.byLedger)))
	}
}

// describe fills in a task where it lies, as it is too large to copy cheaply.
func (p *Partition) describe(t *work.Task, s *stream, g *ledger.Grant) {
	record := g.Record()
	t.ID = work.ID{
		Topic: p.TopicID, Redriven: p.Redriven, Partition: p.Index,
		Offset: record.Offset, KeyHash: g.Hash(), Attempt: g.Attempt, Nonce: g.Nonce,
	}
	t.Stream, t.Topic, t.Partition, t.OrderKey, t.Lease = s.Name, p.Topic, p.Index, g.OrderKey(), g.Lease
	if p.Redriven {
		source := p.letter(record)
		record, t.Topic, t.Partition = source.Record, source.Topic, source.Partition
	}
	t.Offset, t.Timestamp, t.Key, t.Value, t.Headers = record.Offset, record.Timestamp, record.Key, record.Value, record.Headers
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
