package ledger

import (
	"math"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// Tick ends the leases, backoffs and holds that are over, and returns when the
// next one is, or the zero time.
func (l *Ledger) Tick(now time.Time) time.Time {
	limit := now.UnixNano() + 1
	for l.timers.below(limit) {
		o := l.timers.items[0]
		if o.state == checkpoint.Leased {
			l.buffer.Outcomes[o.lane.stream.index].Expired++
			l.fail(o, now, "the lease expired", nil, false)
		} else {
			l.setState(o, checkpoint.Ready)
		}
		l.update(o.lane)
	}
	l.release(limit)
	return l.Due()
}

// Due is when Tick next has something to do, or the zero time.
func (l *Ledger) Due() time.Time {
	due := int64(math.MaxInt64)
	if l.timers.Len() > 0 {
		due = l.timers.items[0].due
	}
	if l.held.Len() > 0 {
		due = min(due, l.held.items[0].heldUntil)
	}
	if due == math.MaxInt64 {
		return time.Time{}
	}
	return time.Unix(0, due)
}

// Recheck lets every held lane face the gate again, after the limits changed.
func (l *Ledger) Recheck() {
	l.release(math.MaxInt64)
	l.thirsty = true
}

// hold keeps a lane from starting tasks until a time or, with busy, until one
// of its leases ends.
func (l *Ledger) hold(n *lane, until time.Time, busy bool) {
	n.heldUntil, n.heldBusy = until.UnixNano(), busy
	l.held.set(n, true)
	l.update(n)
}

func (l *Ledger) release(limit int64) {
	for l.held.below(limit) {
		n := l.held.items[0]
		l.held.set(n, false)
		l.update(n)
	}
}
