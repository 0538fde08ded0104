package ledger

import (
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// skipDepth is how many unstarted tasks may stand before one that is skipped
// alone. Each of them then needs an entry in the checkpoint.
const skipDepth = 64

// ErrTooDeep refuses to skip a single task far down its key's backlog.
var ErrTooDeep = errors.New("more than 64 tasks of its key wait before that one: skip it when it is nearer, or skip the key's tasks before a time")

// skipRule is an operator's skip of the oldest tasks of a key. It stays in
// force until a task that it does not cover comes first.
type skipRule struct {
	key    string
	end    int64 // exclusive offset
	before int64 // exclusive timestamp
	dead   bool
	reason string
}

func (r *skipRule) covers(t *task) bool { return t.offset < r.end && t.timestamp < r.before }

// selected lists the open tasks of a selection.
func (l *Ledger) selected(sel *status.Selection) (tasks []*openTask) {
	if sel.One {
		if o := l.open[sel.Offset]; o != nil {
			return []*openTask{o}
		}
		return nil
	}
	for _, n := range l.lanesOf(sel.Key) {
		for o := n.first; o != nil; o = o.next {
			tasks = append(tasks, o)
		}
	}
	return tasks
}

func (l *Ledger) lanesOf(key []byte) (lanes []*lane) {
	for _, s := range l.streams {
		if n := s.lanes[checkpoint.Hash(key)]; n != nil && (!n.named || n.key == string(key)) {
			lanes = append(lanes, n)
		}
	}
	return lanes
}

// Retry ends the backoff of the selected tasks.
func (l *Ledger) Retry(sel *status.Selection) (done status.Affected) {
	for _, o := range l.selected(sel) {
		if o.state != checkpoint.Retrying {
			continue
		}
		if done.Tasks++; !sel.DryRun {
			l.setState(o, checkpoint.Ready)
			l.update(o.lane)
		}
	}
	return done
}

// Skip drops the selected tasks, or sends them to the dead-letter topic. end
// is the log's: a key's tasks below it are skipped, read yet or not.
func (l *Ledger) Skip(sel *status.Selection, end int64) (done status.Affected, err error) {
	rule := &skipRule{key: string(sel.Key), end: max(end, l.frontier), before: math.MaxInt64, dead: sel.Dead, reason: sel.Reason}
	if !sel.One && !sel.Before.IsZero() {
		rule.before = sel.Before.UnixMilli()
	}
	if sel.One && l.open[sel.Offset] == nil {
		return l.skipUnstarted(sel, rule)
	}
	for _, o := range l.selected(sel) {
		if o.writing || o.state == checkpoint.Dying && sel.Dead ||
			rule.before != math.MaxInt64 && (o.unread || o.timestamp >= rule.before) {
			continue
		}
		if done.Tasks++; o.state == checkpoint.Leased {
			done.Running++
		}
		if !sel.DryRun {
			l.skip(o, rule)
			l.update(o.lane)
		}
	}
	if sel.One {
		return done, nil
	}
	lanes := l.lanesOf(sel.Key)
	done.Estimated = len(lanes) == 0 && l.unreadBelow(rule.end)
	if !sel.DryRun {
		l.forgetSkips()
		l.skips[checkpoint.Hash(sel.Key)] = rule
	}
	for _, n := range lanes {
		queued := 0
		for queued < len(n.queue) && rule.covers(&n.queue[queued]) {
			queued++
		}
		done.Tasks += int64(queued)
		if queued == len(n.queue) && n.parked() && n.stamp < rule.before {
			done.Tasks, done.Estimated = done.Tasks+max(n.count, 1), true
		}
		done.Estimated = done.Estimated || queued == len(n.queue) && l.position(n.stream) < rule.end
		if !sel.DryRun {
			l.reach(n.stream, n.unstarted())
			n.skip = rule
			l.update(n)
		}
	}
	return done, nil
}

// unreadBelow reports whether some task below an offset may have no lane yet.
func (l *Ledger) unreadBelow(offset int64) bool {
	return slices.ContainsFunc(l.streams, func(s *stream) bool { return l.position(s) < offset })
}

// forgetSkips drops the skips that have nothing left to cover.
func (l *Ledger) forgetSkips() {
	maps.DeleteFunc(l.skips, func(hash uint64, rule *skipRule) bool {
		return !l.unreadBelow(rule.end) &&
			!slices.ContainsFunc(l.streams, func(s *stream) bool { return s.lanes[hash] != nil && s.lanes[hash].skip == rule })
	})
}

func (l *Ledger) skipUnstarted(sel *status.Selection, rule *skipRule) (status.Affected, error) {
	for _, s := range l.streams {
		for _, n := range s.lanes {
			depth, found := n.search(sel.Offset)
			if !found {
				continue
			}
			if depth > skipDepth {
				return status.Affected{}, ErrTooDeep
			}
			if !sel.DryRun {
				l.skip(l.startAt(n, depth), rule)
				l.update(n)
			}
			return status.Affected{Tasks: 1}, nil
		}
	}
	return status.Affected{}, nil
}

// skip ends an open task, and with it any lease.
func (l *Ledger) skip(o *openTask, rule *skipRule) {
	o.reissued = o.nonce != 0 || o.attempts > 0
	o.nonce = 1 // no lease has it
	if rule.dead {
		l.setReason(o, rule.reason)
		l.rest(o, checkpoint.Dying)
		return
	}
	l.buffer.Outcomes[o.lane.stream.index].Skipped++
	l.finish(o)
}

// applySkip skips the tasks at the front of a lane's queue that its rule covers.
// Dead letters go a few at a time, so that a checkpoint can list them.
func (l *Ledger) applySkip(n *lane) {
	rule, last := n.skip, none
	for len(n.queue) > 0 && rule.covers(&n.queue[0]) && (!rule.dead || n.resting < 2*skipDepth) {
		last = n.queue[0].offset
		l.skip(l.start(n), rule)
	}
	if next := n.unstarted(); next == none || next >= rule.end || len(n.queue) > 0 && !rule.covers(&n.queue[0]) {
		n.skip = nil
		if next != none && l.skips[n.hash] == rule {
			delete(l.skips, n.hash)
		}
	}
	if last != none {
		n.stream.beyond.set(n, false)
		l.reach(n.stream, last)
	}
}
