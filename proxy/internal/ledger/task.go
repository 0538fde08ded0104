package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// What the bookkeeping costs in bytes, with its share of maps and slack.
const (
	taskCost = 80
	openCost = 224
	laneCost = 320
)

// task is a matching record.
type task struct {
	offset, timestamp int64
	data              []byte // key, value and headers; nil while it is in Kafka only
	keyLen, valueLen  int32  // -1 for null
}

func (b *Buffer) newTask(r *batch.Record) task {
	length := func(b []byte) int32 {
		if b == nil {
			return -1
		}
		return int32(len(b))
	}
	data := b.newData(len(r.Key) + len(r.Value) + len(r.Headers))
	data = append(append(append(data, r.Key...), r.Value...), r.Headers...)
	return task{r.Offset, r.Timestamp, data, length(r.Key), length(r.Value)}
}

func (t *task) loaded() bool { return t.data != nil }

func (t *task) cost() int64 {
	if !t.loaded() {
		return 0
	}
	return int64(cap(t.data)) + taskCost
}

func (t *task) record() batch.Record {
	r := batch.Record{Offset: t.offset, Timestamp: t.timestamp}
	rest := t.data
	if t.keyLen >= 0 {
		r.Key, rest = rest[:t.keyLen:t.keyLen], rest[t.keyLen:]
	}
	if t.valueLen >= 0 {
		r.Value, rest = rest[:t.valueLen:t.valueLen], rest[t.valueLen:]
	}
	if len(rest) > 0 {
		r.Headers = rest
	}
	return r
}

// openTask is a task that has left its lane's queue.
type openTask struct {
	task
	lane       *lane
	prev, next *openTask // in the lane, by offset

	state    checkpoint.State
	attempts int32 // begun so far; a release takes one back
	// nonce names the latest lease. It is 0 until this ledger gives one out or
	// a worker claims the one that another ledger gave.
	nonce  uint64
	ended  work.Verb // how the worker ended that lease, if it did
	lease  time.Duration
	began  int64 // Unix nanoseconds, as are all times here
	due    int64 // the end of the lease or of the backoff
	holder string
	reason string

	reissued  bool // it has had more than one lease
	unread    bool // known from the checkpoint alone
	expected  bool // the pass under way should meet it
	gone      bool // Kafka no longer has it, so this lease is its last
	unmatched bool // gone, because the patterns no longer take it
	writing   bool // dying, and with the dead-letter writer
	inherited bool // its lease was given by another ledger

	timerPlace, dyingPlace int32
}

// start opens the first task of a lane's queue.
func (l *Ledger) start(n *lane) *openTask {
	t := n.queue[0]
	n.queue[0], n.queue = task{}, n.queue[1:]
	if len(n.queue) == 0 {
		n.queue, n.backing = nil, nil
	} else {
		n.front = n.queue[0].offset
	}
	n.bytes -= t.cost()
	n.flowing = true
	o := l.buffer.newOpenTask()
	o.task = t
	return l.adopt(n, o)
}

// adopt links a task into its lane, in no state yet: setState or finish must follow.
func (l *Ledger) adopt(n *lane, o *openTask) *openTask {
	o.lane, o.state, o.prev, o.next = n, checkpoint.Tail, n.last, nil
	for o.prev != nil && o.prev.offset > o.offset {
		o.prev, o.next = o.prev.prev, o.prev
	}
	*n.linkAfter(o.prev), *n.linkBefore(o.next) = o, o
	l.open[o.offset] = o
	n.stream.untouched = max(n.stream.untouched, o.offset+1)
	l.charge(n.stream, 0, openCost)
	return o
}

// setState is the one place where a task's state changes. checkpoint.Tail
// stands for no state. Set o.due first, and update the lane afterwards.
func (l *Ledger) setState(o *openTask, state checkpoint.State) {
	if o.state == checkpoint.Leased && o.lane.heldBusy {
		l.held.set(o.lane, false)
	}
	l.enter(o, -1)
	o.state = state
	l.enter(o, +1)
	l.timers.set(o, state == checkpoint.Leased || state == checkpoint.Retrying)
	l.dying.set(o, state == checkpoint.Dying && o.loaded() && !o.writing)
	l.thirsty = l.thirsty || state == checkpoint.Dying && !o.loaded()
	l.version++
}

// enter adds the task to its lane's index of its state, or with -1 removes it.
func (l *Ledger) enter(o *openTask, step int) {
	n := o.lane
	if o.state != checkpoint.Leased && o.state != checkpoint.Tail {
		l.buffer.unleased[n.stream.index] += int64(step)
	}
	switch o.state {
	case checkpoint.Leased:
		n.running += step
		n.stream.running += step
	case checkpoint.Retrying, checkpoint.Dying:
		n.resting += step
	case checkpoint.Ready:
		i, _ := slices.BinarySearchFunc(n.again, o.offset, func(a *openTask, offset int64) int {
			return cmp.Compare(a.offset, offset)
		})
		switch {
		case step > 0:
			n.again = slices.Insert(n.again, i, o)
		case i == 0:
			n.again[0], n.again = nil, n.again[1:]
		default:
			n.again = slices.Delete(n.again, i, i+1)
		}
	case checkpoint.Tail:
	}
}

// remove takes an open task off the books.
func (l *Ledger) remove(o *openTask) {
	n := o.lane
	l.setState(o, checkpoint.Tail)
	l.markRead(o)
	*n.linkAfter(o.prev), *n.linkBefore(o.next) = o.next, o.prev
	drop(&l.open, o.offset, &l.mostOpen)
	l.charge(n.stream, -o.cost(), -openCost-int64(len(o.reason)))
}

// finish removes a task that must not come again.
func (l *Ledger) finish(o *openTask) {
	n := o.lane
	l.remove(o)
	n.stream.finished.add(o.offset)
	if o.reissued {
		l.lastLease.Add(o.offset, o.nonce)
	}
}

func (l *Ledger) markRead(o *openTask) {
	if o.unread && l.repatterned {
		l.unsorted--
	}
	o.unread = false
}

func (l *Ledger) setReason(o *openTask, reason string) {
	l.charge(o.lane.stream, 0, int64(len(reason)-len(o.reason)))
	o.reason = reason
}
