package ledger

import (
	"time"

	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// A nonce has 40 random bits. The rest let a ledger that never saw the lease
// check a claim: 8 for the stream, and 16 of the record's timestamp, which tell
// it from a record that took its offset after the log was cut back.
func newNonce(random uint64, stream int, timestamp int64) uint64 {
	return max(random>>24, 1)<<24 | uint64(uint8(stream))<<16 | uint64(uint16(timestamp))
}

func nonceStream(nonce uint64) int { return int(uint8(nonce >> 16)) }

func nonceFits(nonce uint64, t block.Task) bool { return uint16(nonce) == uint16(t.Timestamp()) }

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
	case o.nonce != 0, o.Lane.Hash != id.KeyHash, id.Attempt < o.Attempts, o.Record.Loaded() && !nonceFits(id.Nonce, o.Record):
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
		t, depth := n.find(id.Offset, claimDepth)
		behindUnloaded := n.Waiting.Partial() && n.Later > 0 && s.Horizon() <= id.Offset && id.Offset < s.Unread()
		if !t.Loaded() && !n.Waiting.Hides(id.Offset) && !behindUnloaded && depth < claimDepth {
			continue
		}
		strict := n.concurrency() == 1
		switch {
		case !n.HasSlot(), depth >= claimDepth, strict && (depth > 0 || n.First != nil), t.Loaded() && !nonceFits(id.Nonce, t):
			return nil, work.Lost
		case !t.Loaded():
			n.claimed = true
			n.update()
			return nil, work.Later
		}
		if o := n.startAt(id.Offset); o != nil {
			return o.attach(now, id), work.Applied
		}
		return nil, work.Lost
	}
	unread := l.Frontier
	if stream := nonceStream(id.Nonce); stream < len(l.Streams) {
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

// find looks for an offset among at most limit of a lane's unstarted tasks.
// depth counts those before it.
func (n *Lane) find(offset int64, limit int) (found block.Task, depth int) {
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

// startAt opens the task that find found, and as ready tasks those before it.
// It returns nil if an operator's skip takes the task on its way into the lane.
func (n *Lane) startAt(offset int64) *Task {
	if n.Stream.reach(offset); n.Waiting.Len() == 0 || n.Waiting.Next() > offset {
		return nil
	}
	for n.Waiting.Next() < offset {
		n.start().setState(checkpoint.Ready)
	}
	return n.start()
}
