package ledger

import (
	"errors"
	"math"
	"slices"

	"github.com/keyfan/keyfan/internal/unfinished"
	"github.com/keyfan/keyfan/proxy/internal/block"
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

func (r *skipRule) covers(offset, timestamp int64) bool {
	return offset < r.end && timestamp < r.before
}

// selected lists the lanes of a selection by key, and the open tasks of any selection.
func (l *Ledger) selected(sel *unfinished.Selection) (lanes []*Lane, tasks []*Task) {
	if sel.One {
		if o := l.Task(sel.Offset); o != nil {
			tasks = append(tasks, o)
		}
		return nil, tasks
	}
	for _, s := range l.Streams {
		if n := s.Lane(checkpoint.Hash(sel.Key)); n != nil && (!n.Named || string(n.Key) == string(sel.Key)) {
			lanes = append(lanes, n)
			for o := n.First; o != nil; o = o.Next {
				tasks = append(tasks, o)
			}
		}
	}
	return lanes, tasks
}

// Retry ends the backoff of the selected tasks.
func (l *Ledger) Retry(sel *unfinished.Selection) (done unfinished.Affected) {
	_, tasks := l.selected(sel)
	for _, o := range tasks {
		if o.State != checkpoint.Retrying {
			continue
		}
		if done.Tasks++; !sel.DryRun {
			o.setState(checkpoint.Ready)
			o.Lane.update()
		}
	}
	return done
}

// Skip drops the selected tasks, or sends them to the dead-letter topic. end
// is the log's: a key's tasks below it are skipped, read yet or not.
func (l *Ledger) Skip(sel *unfinished.Selection, end int64) (done unfinished.Affected, err error) {
	if !sel.DryRun {
		defer l.widen()
	}
	rule := &skipRule{key: string(sel.Key), end: max(end, l.Frontier), before: math.MaxInt64, dead: sel.Dead, reason: sel.Reason}
	if !sel.One && !sel.Before.IsZero() {
		rule.before = sel.Before.UnixMilli()
	}
	lanes, tasks := l.selected(sel)
	if sel.One && len(tasks) == 0 {
		return l.skipUnstarted(sel, rule)
	}
	for _, o := range tasks {
		if o.Writing || o.State == checkpoint.Dying && sel.Dead || rule.before != math.MaxInt64 && (o.Unread || o.Timestamp >= rule.before) {
			continue
		}
		if done.Tasks++; o.State == checkpoint.Leased {
			done.Running++
		}
		if !sel.DryRun {
			o.skip(rule)
			o.Lane.update()
		}
	}
	if sel.One {
		return done, nil
	}
	if !sel.DryRun {
		l.skips[checkpoint.Hash(sel.Key)] = rule
	}
	done.Estimated = len(lanes) == 0 && slices.ContainsFunc(l.Streams, func(s *Stream) bool { return s.Unread() < rule.end })
	for _, n := range lanes {
		last := n.countSkipped(rule, &done)
		if !sel.DryRun {
			n.skip = rule
			n.update()
			n.Stream.reach(last)
		}
	}
	return done, nil
}

// countSkipped adds the unstarted tasks that a rule covers, and returns the offset
// of the last of them that is in memory.
func (n *Lane) countSkipped(rule *skipRule, done *unfinished.Affected) (last int64) {
	last = block.None
	for t := range n.Unstarted(math.MaxInt64) {
		if !rule.covers(t.Offset(), t.Timestamp()) {
			return last
		}
		last = t.Offset()
		done.Tasks++
	}
	if offset, timestamp := n.Waiting.Unloaded(); offset != block.None && timestamp < rule.before {
		done.Tasks += max(n.Waiting.Count()-int64(n.Waiting.Len()), 1) + int64(n.Later)
		done.Estimated = true
	}
	done.Estimated = done.Estimated || n.Stream.Unread() < rule.end
	return last
}

func (l *Ledger) skipUnstarted(sel *unfinished.Selection, rule *skipRule) (unfinished.Affected, error) {
	for _, s := range l.Streams {
		n := s.laneAt(sel.Offset)
		if n == nil {
			continue
		}
		if t, _ := n.find(sel.Offset, skipDepth+1); !t.Loaded() {
			return unfinished.Affected{}, ErrTooDeep
		}
		if sel.DryRun {
			return unfinished.Affected{Tasks: 1}, nil
		}
		if o := n.startAt(sel.Offset); o != nil {
			o.skip(rule)
			n.update()
		}
		return unfinished.Affected{Tasks: 1}, nil
	}
	return unfinished.Affected{}, nil
}

// laneAt returns the lane of the unstarted task at an offset, if that is in memory.
func (s *Stream) laneAt(offset int64) *Lane {
	lists := []*block.List{&s.Rest}
	for n := range s.Window.All() {
		lists = append(lists, &n.Waiting)
	}
	for _, list := range lists {
		for t := range list.All() {
			if t.Offset() == offset && (list != &s.Rest || !s.Lane(t.Hash()).Ahead()) {
				return s.Lane(t.Hash())
			}
		}
	}
	return nil
}

// skip ends an open task, and with it any lease.
func (o *Task) skip(rule *skipRule) {
	o.reissued = o.nonce != 0 || o.Attempts > 0
	o.nonce = 1 // no lease has it
	if rule.dead {
		o.setReason(rule.reason)
		o.rest(checkpoint.Dying)
		return
	}
	o.Lane.Stream.Outcomes.Skipped++
	o.finish()
}

// applySkip skips the first waiting tasks of a lane, as far as its rule covers them.
// Dead letters go a few at a time, so that a checkpoint can list them.
func (n *Lane) applySkip() {
	rule, skips := n.skip, n.Stream.Ledger.skips
	covered := func() bool { return n.Waiting.Len() > 0 && rule.covers(n.Waiting.Next(), n.Waiting.Oldest()) }
	for covered() && (!rule.dead || n.Resting < 2*skipDepth) {
		n.start().skip(rule)
	}
	if n.Waiting.Empty() || n.Waiting.Next() >= rule.end || n.Waiting.Len() > 0 && !covered() {
		if n.skip = nil; !n.Waiting.Empty() && skips[n.Hash] == rule {
			delete(skips, n.Hash)
		}
	}
}

// Skipping reports whether an operator's skip is working through the lane.
func (n *Lane) Skipping() bool { return n.skip != nil }
