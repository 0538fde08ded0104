package ledger

import (
	"math"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// waiting counts a lane's unstarted tasks.
func (n *lane) waiting() int64 {
	if n.parked() {
		return int64(len(n.queue)) + n.count
	}
	return int64(len(n.queue))
}

// oldest is the timestamp of a lane's oldest task, or 0 if it is not known.
func (n *lane) oldest() int64 {
	switch {
	case n.first != nil:
		return n.first.timestamp
	case len(n.queue) > 0:
		return n.queue[0].timestamp
	}
	return n.stamp
}

// backlog counts a stream's unfinished tasks below the frontier. Once nothing
// is parked, it also clears what error the count of parked tasks has gathered.
func (s *stream) backlog() (tasks int64) {
	parked := s.tail != none
	for _, n := range s.lanes {
		parked = parked || n.parked()
		tasks += int64(len(n.queue) + len(n.again) + n.running + n.resting)
	}
	if !parked {
		s.parked, s.estimated = 0, false
	}
	return tasks + max(s.parked, 0)
}

func age(now time.Time, timestamp int64) time.Duration {
	if timestamp <= 0 {
		return 0
	}
	return max(now.Sub(time.UnixMilli(timestamp)), 0)
}

// Report adds this partition's figures to a stream's, outcomes apart. end is
// the log's, from which the unscanned tasks are estimated.
func (l *Ledger) Report(now time.Time, stream int, end int64, r *status.Stream) {
	s := l.streams[stream]
	r.Backlog += s.backlog()
	r.Parked += max(s.parked, 0)
	r.Estimated = r.Estimated || s.estimated
	if lag := end - l.frontier; lag > 0 {
		r.Backlog += int64(math.Round(float64(lag) * float64(s.matched) / float64(max(l.spanned, 1))))
		r.Estimated = true
	}
	var oldest time.Duration
	if s.tail != none {
		oldest = age(now, s.stamp)
	}
	for _, n := range s.lanes {
		oldest = max(oldest, age(now, n.oldest()))
		r.Running += int64(n.running)
		r.Demand += int64(n.running) + n.startable()
		for o := n.first; o != nil; o = o.next {
			r.MaxAttempt = max(r.MaxAttempt, int(o.attempts))
			if o.state == checkpoint.Retrying {
				r.Retrying++
			}
		}
	}
	r.OldestAge = max(r.OldestAge, oldest.Seconds())
}

// startable is how many more of a lane's tasks could run at once.
func (n *lane) startable() int64 {
	if n.heldPlace != 0 || !n.hasSlot() {
		return 0
	}
	tasks := int64(len(n.again)) + n.waiting()
	if n.parked() {
		tasks = max(tasks, 1)
	}
	if limit := n.concurrency(); limit > 0 {
		return min(tasks, int64(limit-n.running))
	}
	return tasks
}

// Constrained reports whether some lane of a stream has a task that waits only
// because the lane's concurrency is in use.
func (l *Ledger) Constrained(stream int) bool {
	return slices.ContainsFunc(l.streams[stream].window, func(n *lane) bool {
		return n.running > 0 && !n.hasSlot() && n.unstarted() != none
	})
}
