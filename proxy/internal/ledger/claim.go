package ledger

import (
	"time"

	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// claimDepth is how far into a lane that is not in strict order a claim may reach.
const claimDepth = 1024

// claim finds the open task that an id is the latest lease of. If another
// ledger gave the lease, the first claimant attaches to it. Without a task, it
// returns the verdict.
func (l *Ledger) claim(now time.Time, id work.ID, verb work.Verb) (*Task, work.Verdict) {
	o := l.Task(id.Offset)
	switch {
	case o == nil:
		return l.claimUnstarted(now, id, verb)
	case o.nonce == id.Nonce:
		return o, work.Applied
	case o.nonce != 0, o.Lane.Hash != id.KeyHash, id.Attempt < o.Attempts, o.Record.Loaded() && !id.Fits(o.Record.Timestamp()):
		return nil, work.Lost
	case o.State == checkpoint.Leased:
	case id.Attempt == o.Attempts:
		// That attempt ended before the checkpoint. A late ack still counts.
		o.nonce, o.ended, o.inherited = id.Nonce, work.Nack, true
		return o, work.Applied
	case o.State == checkpoint.Dying, !o.mayBeRunning():
		return nil, work.Lost
	}
	return o.attach(now, id), work.Applied
}

// mayBeRunning reports whether its lane's order and concurrency allow that a task
// turns out to be running.
func (o *Task) mayBeRunning() bool {
	if n := o.Lane; n.concurrency() == 1 {
		return n.First == o && n.Running == 0
	}
	return o.Lane.HasSlot()
}

func (o *Task) attach(now time.Time, id work.ID) *Task {
	o.nonce, o.Attempts, o.inherited, o.began = id.Nonce, id.Attempt, true, now.UnixNano()
	if o.State != checkpoint.Leased {
		o.extend(now, o.Lane.Stream.Lease)
	}
	o.Lane.Stream.Ledger.unsave()
	return o
}

// claimUnstarted serves a lease that was given out after the last checkpoint.
func (l *Ledger) claimUnstarted(now time.Time, id work.ID, verb work.Verb) (*Task, work.Verdict) {
	for _, s := range l.Streams {
		n := s.Lane(id.KeyHash)
		if n == nil {
			continue
		}
		t, depth := n.Find(id.Offset, claimDepth)
		behindUnloaded := n.Waiting.Partial() && n.Later > 0 && s.Horizon() <= id.Offset && id.Offset < s.Unread()
		if !t.Loaded() && !n.Waiting.Hides(id.Offset) && !behindUnloaded && depth < claimDepth {
			continue
		}
		strict := n.concurrency() == 1
		switch {
		case !n.HasSlot(), depth >= claimDepth, strict && (depth > 0 || n.First != nil), t.Loaded() && !id.Fits(t.Timestamp()):
			return nil, work.Lost
		case !t.Loaded():
			n.claimed = true
			n.update()
			return nil, work.Later
		}
		return n.startAt(id.Offset).attach(now, id), work.Applied
	}
	unread := l.Frontier
	if stream := id.Stream(); stream < len(l.Streams) {
		if n := l.Streams[stream].Lane(id.KeyHash); n == nil || !n.Ahead() {
			unread = l.Streams[stream].Unread()
		}
	}
	if id.Offset >= unread && !l.listed[id.Offset] {
		return nil, work.Later
	}
	if last, ok := l.lastLease.Peek(id.Offset); verb != work.Ack || ok && last != id.Nonce {
		return nil, work.Lost
	}
	return nil, work.Applied
}

// Find looks for an offset among at most limit of a lane's unstarted tasks.
// depth counts those before it.
func (n *Lane) Find(offset int64, limit int) (found block.Task, depth int) {
	for t := range n.Unstarted(offset + 1) {
		if t.Offset() == offset {
			return t, depth
		}
		if depth++; depth == limit {
			break
		}
	}
	return found, depth
}

// startAt opens an unstarted task that is in memory, and as ready tasks those before it.
func (n *Lane) startAt(offset int64) *Task {
	n.Stream.reach(offset)
	for n.Waiting.Next() < offset {
		n.start().setState(checkpoint.Ready)
	}
	return n.start()
}
