package dispatch

import (
	"context"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// syncWait is how long a sync ack waits for its commit before it answers Later.
const syncWait = 5 * time.Second

// Settle applies a worker's verb to each lease; see work.Owner.
func (d *Dispatcher) Settle(ctx context.Context, s work.Settle) ([]work.Answer, error) {
	if s.Verb == work.Nack && s.Dead && !d.cfg.DeadLetters {
		return nil, work.ErrNoDeadLetter
	}
	answers, unsaved := d.settle(&s)
	if len(unsaved) > 0 {
		d.awaitCommit(ctx, unsaved)
	}
	for p := range unsaved {
		for i, id := range s.IDs {
			if id.Redriven == p.Redriven && id.Partition == p.Index && answers[i].Verdict == work.Applied {
				answers[i].Verdict = work.Later
			}
		}
	}
	return answers, nil
}

// settle also returns the versions that a sync ack needs committed.
func (d *Dispatcher) settle(s *work.Settle) (answers []work.Answer, unsaved map[*Partition]uint64) {
	answers = make([]work.Answer, len(s.IDs))
	if s.Sync && s.Verb == work.Ack {
		unsaved = map[*Partition]uint64{}
	}
	now := d.lock()
	defer d.unlock(now)
	fresh := d.fresh(now)
	for i, id := range s.IDs {
		p := d.bySlot[slotOf(id.Redriven, id.Partition)]
		switch {
		case p == nil || p.frozen || !fresh:
			answers[i].Verdict = work.Later
		case id.Topic != p.TopicID:
			answers[i].Verdict = work.Lost
		default:
			answers[i] = p.ledger.Settle(now, id, s)
			if unsaved != nil && answers[i].Verdict == work.Applied {
				p.collect()
				unsaved[p] = p.version
				wake.Signal(d.commitNow)
			}
		}
	}
	return answers, unsaved
}

// awaitCommit deletes from unsaved each partition whose version is committed in time.
func (d *Dispatcher) awaitCommit(ctx context.Context, unsaved map[*Partition]uint64) {
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	for next := d.nextCommit(unsaved); next != nil; next = d.nextCommit(unsaved) {
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

// nextCommit deletes from unsaved what is committed. It returns nil if no commit will cover more.
func (d *Dispatcher) nextCommit(unsaved map[*Partition]uint64) (next <-chan struct{}) {
	d.mu.Lock()
	defer d.release()
	for p, version := range unsaved {
		if p.saved >= version {
			delete(unsaved, p)
		} else if p.ledger != nil {
			next = d.committed
		}
	}
	return next
}
