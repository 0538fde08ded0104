package ledger

import (
	"bytes"
	"math"
	"runtime"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// Gate applies the limits that hold per key. It returns the zero time if a task
// of the key may start now, which it then counts, or else when to ask again.
// With busy, it is also asked again as soon as a task of the key ends.
type Gate func(stream int, hash uint64, key string, running int, now time.Time) (until time.Time, busy bool)

// Pull is what Take needs to know about a pull.
type Pull struct {
	Stream int
	Key    []byte // nil for any
	Lease  time.Duration
	Holder string
	Gate   Gate // nil for no limits
}

// Grant is a task under a new lease. Its record is valid until that lease is acked.
type Grant struct {
	batch.Record
	Hash    uint64
	Attempt int32
	Nonce   uint64
	Lease   time.Duration
}

// Ready reports whether Take may find a task. key is nil for any.
func (l *Ledger) Ready(stream int, key []byte) bool { return l.next(l.streams[stream], key) != nil }

// next is the lane whose turn it is.
func (l *Ledger) next(s *stream, key []byte) *lane {
	if l.unsorted > 0 {
		return nil
	}
	if l.widen(s); key == nil {
		return s.ready.front
	}
	n := s.lanes[checkpoint.Hash(key)]
	if n == nil {
		return nil
	}
	if n.beyondPlace != 0 && n.hasSlot() {
		l.reach(s, n.unstarted())
	}
	again, may, loaded := n.turn()
	if !may || !loaded {
		return nil
	}
	var t *task
	if again != nil {
		t = &again.task
	} else {
		t = &n.queue[0]
	}
	if !bytes.Equal(t.record().Key, key) {
		return nil
	}
	return n
}

// Prefetch loads the next tasks of a stream into the CPU's cache. Each has
// waited long and is cold, and in one tight loop the misses overlap.
func (l *Ledger) Prefetch(stream, tasks int) {
	ready := &l.streams[stream].ready
	var sum int64
	for n, left := ready.front, min(tasks, ready.len); left > 0; n, left = n.after, left-1 {
		for i := range min(len(n.queue), 2) {
			sum += n.queue[i].offset
		}
	}
	runtime.KeepAlive(sum)
}

// overrunHold is how long a failing key waits while too many tasks have failed.
const overrunHold = time.Second

// Take leases one task of a stream, from the lane whose turn it is.
func (l *Ledger) Take(now time.Time, p *Pull) (Grant, bool) {
	s := l.streams[p.Stream]
	for n := l.next(s, p.Key); n != nil; n = l.next(s, p.Key) {
		o, _, _ := n.turn()
		if o == nil && n.resting > 0 && l.buffer.overrun(s) {
			// An open task cannot be parked, so a failing key must not open more.
			l.hold(n, now.Add(overrunHold), false)
			continue
		}
		if p.Gate != nil {
			if until, busy := p.Gate(s.index, n.hash, n.key, n.running, now); !until.IsZero() {
				l.hold(n, until, busy)
				continue
			}
		}
		if o == nil {
			o = l.start(n)
		}
		o.reissued = o.attempts > 0 || o.nonce != 0
		o.attempts = min(o.attempts+1, math.MaxInt32-1)
		o.nonce = newNonce(l.buffer.cfg.Rand.Uint64(), s.index, o.timestamp)
		o.ended, o.began, o.holder, o.lease = 0, now.UnixNano(), p.Holder, s.Lease
		l.extend(o, now, p.Lease)
		s.ready.set(n, false)
		l.update(n)
		return Grant{o.record(), n.hash, o.attempts, o.nonce, o.lease}, true
	}
	return Grant{}, false
}

// extend restarts a task's lease, with a new length unless that is 0.
func (l *Ledger) extend(o *openTask, now time.Time, length time.Duration) {
	if length != 0 && length != o.lease {
		o.lease = length
		l.version++
	}
	o.due = now.Add(o.lease).UnixNano()
	if o.state == checkpoint.Leased {
		l.timers.set(o, true)
	} else {
		l.setState(o, checkpoint.Leased)
	}
}

// longTask is the run time from which an ack is worth a commit of its own.
const longTask = 10 * time.Second

// Settle applies a worker's verb to one lease. urgent asks for a commit now.
func (l *Ledger) Settle(now time.Time, id work.ID, s *work.Settle) (answer work.Answer, urgent bool) {
	o, verdict := l.claim(now, id, s.Verb)
	if o == nil {
		return work.Answer{Verdict: verdict}, false
	}
	n := o.lane
	defer l.update(n)
	outcomes := &l.buffer.Outcomes[n.stream.index]
	ran := time.Duration(now.UnixNano() - o.began)
	switch {
	case s.Verb == work.Ack:
		outcomes.Acked++
		// The worker has the id of the task's only lease, so the only reply that
		// reads its record has been written.
		unshared := o.state == checkpoint.Leased && !o.reissued && !o.inherited
		l.finish(o)
		urgent = ran >= longTask || o.inherited
		if unshared {
			l.buffer.recycleData(o.data)
		}
		l.recycle(o)
	case o.state != checkpoint.Leased:
		if o.ended != s.Verb { // else it is the same call again
			return work.Answer{Verdict: work.Lost}, false
		}
	case s.Verb == work.Extend:
		if limit := n.stream.MaxRun; limit > 0 && ran >= limit {
			return work.Answer{Verdict: work.Lost}, false
		}
		o.holder = s.Holder
		l.extend(o, now, s.Lease)
		answer.Lease = o.lease
	case s.Verb == work.Release:
		outcomes.Released++
		o.ended = s.Verb
		o.attempts--
		l.rest(o, checkpoint.Ready)
	default:
		outcomes.Nacked++
		o.ended = s.Verb
		l.fail(o, now, s.Reason, s.Delay, s.Dead)
	}
	answer.Verdict = work.Applied
	return answer, urgent
}

// fail ends an attempt that did not finish its task.
func (l *Ledger) fail(o *openTask, now time.Time, reason string, delay *time.Duration, dead bool) {
	policy := o.lane.stream.Policy
	l.setReason(o, reason)
	if l.buffer.cfg.DeadLetters && (dead || policy.MaxAttempts > 0 && int(o.attempts) >= policy.MaxAttempts) {
		l.rest(o, checkpoint.Dying)
		return
	}
	// The backoff doubles with each attempt, and jitter adds up to a quarter.
	wait := min(math.Ldexp(float64(policy.Backoff), int(min(o.attempts, 64))-1), float64(policy.MaxBackoff)/1.25)
	wait *= 1 + l.buffer.cfg.Rand.Float64()/4
	if delay != nil {
		wait = float64(*delay)
	}
	if o.due = now.UnixNano() + int64(wait); wait > 0 {
		l.rest(o, checkpoint.Retrying)
	} else {
		l.rest(o, checkpoint.Ready)
	}
}

// rest takes a task from its lease to another state, if it can still be delivered.
func (l *Ledger) rest(o *openTask, state checkpoint.State) {
	l.setState(o, state)
	switch {
	case o.unmatched:
		l.losses.Unmatched++
		l.remove(o)
	case o.gone:
		l.vanished(o)
	}
}
