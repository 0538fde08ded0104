package dispatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/internal/text"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// Status reports on this member's tasks and partitions.
func (d *Dispatcher) Status(context.Context) (status.Member, error) {
	m := status.Member{BufferLimit: d.cfg.Buffer, Partitions: []status.Partition{}}
	now := d.lock()
	m.BufferBytes, m.OffsetsLost, m.TasksUnmatched = d.buffer.Used(), d.losses.Offsets, d.losses.Unmatched
	for _, s := range d.streams {
		m.Streams = append(m.Streams, d.report(now, s))
	}
	for _, p := range d.partitions {
		frontier, _ := p.ledger.Frontier()
		m.Partitions = append(m.Partitions, status.Partition{
			Topic: p.Topic, Partition: p.Index, Committed: p.committed, Position: frontier,
			End: max(p.end, frontier), Replay: p.replay, Stopped: p.stopped,
		})
	}
	for _, o := range d.overrides {
		m.Overrides = append(m.Overrides, o.Status())
		if _, err := d.named(o.Stream); err != nil {
			m.Problems = append(m.Problems, "an override has no effect: "+err.Error())
		}
	}
	d.mu.Unlock()
	slices.SortFunc(m.Partitions, func(a, b status.Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return m, nil
}

func (d *Dispatcher) report(now time.Time, s *stream) status.Stream {
	r := status.Stream{Name: s.Name, Outcomes: d.buffer.Outcomes[s.index]}
	for _, p := range d.partitions {
		end := min(p.end, p.stop)
		p.ledger.Report(now, s.index, end, &r)
	}
	r.Demand = r.Running + min(r.Demand-r.Running, int64(d.allowed(now, s)))
	return r
}

// Keys lists the keys with the oldest work.
func (d *Dispatcher) Keys(_ context.Context, q status.KeyQuery) (keys []status.Key, err error) {
	streams, err := d.named(q.Stream)
	if err != nil {
		return nil, err
	}
	limit := cmp.Or(q.Limit, 20)
	now := d.lock()
	defer d.mu.Unlock()
	for _, s := range streams {
		for _, p := range d.partitions {
			for _, k := range p.ledger.Keys(now, s.index, q.Key, limit) {
				k.Stream, k.Topic, k.Partition = s.Name, p.Topic, p.Index
				k.Waiting = d.whyWaiting(now, s, &k)
				keys = append(keys, k)
			}
			slices.SortStableFunc(keys, func(a, b status.Key) int { return cmp.Compare(b.Age, a.Age) })
			keys = keys[:min(len(keys), limit)]
		}
	}
	return keys, nil
}

// whyWaiting adds to the ledger's view what only the dispatcher knows.
func (d *Dispatcher) whyWaiting(now time.Time, s *stream, k *status.Key) string {
	switch {
	case k.Waiting != status.WaitReady && k.Waiting != status.WaitLimited:
	case slices.ContainsFunc(d.overrides, func(o *override) bool {
		return o.Pause && o.covers(s, checkpoint.Hash(k.Key), string(k.Key))
	}):
		return status.WaitPaused
	case d.allowed(now, s) == 0:
		return status.WaitLimited
	}
	return k.Waiting
}

// Retry ends the backoff of the selected tasks.
func (d *Dispatcher) Retry(_ context.Context, sel status.Selection) (status.Affected, error) {
	return d.operate("retrying tasks now", &sel, func(p *Partition) (status.Affected, error) { return p.ledger.Retry(&sel), nil })
}

// Skip drops or dead-letters the selected tasks.
func (d *Dispatcher) Skip(_ context.Context, sel status.Selection) (status.Affected, error) {
	if sel.Dead && !d.cfg.DeadLetters {
		return status.Affected{}, work.ErrNoDeadLetter
	}
	sel.Reason = cmp.Or(sel.Reason, "skipped by an operator")
	return d.operate("skipping tasks", &sel, func(p *Partition) (status.Affected, error) { return p.ledger.Skip(&sel, p.end) })
}

func (d *Dispatcher) operate(what string, sel *status.Selection, apply func(*Partition) (status.Affected, error)) (sum status.Affected, err error) {
	now := d.lock()
	defer d.unlock(now)
	for _, p := range d.partitions {
		if sel.One && (p.Index != sel.Partition || sel.Topic != p.Topic && (sel.Topic != "" || p.Redriven)) {
			continue
		}
		if p.frozen || !d.fresh(now) {
			return sum, work.ErrUnavailable
		}
		done, err := apply(p)
		if err != nil {
			return sum, err
		}
		sum.Tasks, sum.Running, sum.Estimated = sum.Tasks+done.Tasks, sum.Running+done.Running, sum.Estimated || done.Estimated
		if (done.Tasks > 0 || done.Estimated) && !sel.DryRun {
			which := []any{"key", text.Key(sel.Key)}
			if sel.One {
				which = []any{"offset", sel.Offset}
			}
			p.Log.Warn(what+" at an operator's request", append(which, "tasks", done.Tasks, "dead", sel.Dead, "reason", sel.Reason)...)
			wake.Signal(d.commitNow)
		}
	}
	return sum, nil
}
