package ledger

import (
	"math"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// longTask is the run time from which an ack is worth a commit of its own.
const longTask = 10 * time.Second

// Settle applies a worker's verb to one lease.
func (l *Ledger) Settle(now time.Time, id work.ID, call *work.Settle) work.Answer {
	o, verdict := l.claim(now, id, call.Verb)
	if o == nil {
		return work.Answer{Verdict: verdict}
	}
	n := o.Lane
	answer := o.settle(now, call)
	n.settled()
	return answer
}

func (o *Task) settle(now time.Time, call *work.Settle) work.Answer {
	s, ran := o.Lane.Stream, time.Duration(now.UnixNano()-o.began)
	switch {
	case call.Verb == work.Ack:
		s.Outcomes.Acked++
		o.finish()
		if ran >= longTask || o.inherited {
			s.Ledger.effects.Urgent = true
		}
		*o = Task{}
		s.Ledger.book.tasks.Put(o)
	case o.State != checkpoint.Leased:
		if o.ended != call.Verb { // else it is the same call again
			return work.Answer{Verdict: work.Lost}
		}
	case call.Verb == work.Extend:
		if s.MaxRun > 0 && ran >= s.MaxRun {
			return work.Answer{Verdict: work.Lost}
		}
		o.Holder = call.Holder
		o.extend(now, call.Lease)
		return work.Answer{Verdict: work.Applied, Lease: o.lease}
	case call.Verb == work.Release:
		s.Outcomes.Released++
		o.ended = call.Verb
		o.Attempts--
		o.rest(checkpoint.Ready)
	default:
		s.Outcomes.Nacked++
		o.ended = call.Verb
		o.fail(now, call.Reason, call.Delay, call.Dead)
	}
	return work.Answer{Verdict: work.Applied}
}

// extend restarts a task's lease, with a new length unless that is 0.
func (o *Task) extend(now time.Time, length time.Duration) {
	l := o.Lane.Stream.Ledger
	if length != 0 && length != o.lease {
		o.lease = length
		l.unsave()
	}
	if o.Due = now.Add(o.lease).UnixNano(); o.State == checkpoint.Leased {
		l.timers.Set(&o.timer, o.Due, true)
	} else {
		o.setState(checkpoint.Leased)
	}
}

// fail ends an attempt that did not finish its task.
func (o *Task) fail(now time.Time, reason string, delay *time.Duration, dead bool) {
	s := o.Lane.Stream
	cfg := &s.Ledger.book.cfg
	o.setReason(reason)
	if cfg.DeadLetters && (dead || s.MaxAttempts > 0 && int(o.Attempts) >= s.MaxAttempts) {
		o.rest(checkpoint.Dying)
		return
	}
	// The backoff doubles with each attempt, and jitter adds up to a quarter.
	wait := min(math.Ldexp(float64(s.Backoff), int(min(o.Attempts, 64))-1), float64(s.MaxBackoff)/1.25)
	wait *= 1 + cfg.Rand.Float64()/4
	if delay != nil {
		wait = float64(*delay)
	}
	if o.Due = now.UnixNano() + int64(wait); wait > 0 {
		o.rest(checkpoint.Retrying)
	} else {
		o.rest(checkpoint.Ready)
	}
}

// rest takes a task from its lease to another state, if it can still be delivered.
func (o *Task) rest(state checkpoint.State) {
	if o.setState(state); o.Gone {
		o.vanish()
	}
}
