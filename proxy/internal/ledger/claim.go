package ledger

import (
	"time"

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

func nonceFits(nonce uint64, t *task) bool { return uint16(nonce) == uint16(t.timestamp) }

// claimDepth is how far into a lane that is not in strict order a claim may reach.
const claimDepth = 1024

// claim finds the open task that an id is the latest lease of. If another
// ledger gave the lease, the first claimant attaches to it. Without a task, it
// returns the verdict.
func (l *Ledger) claim(now time.Time, id work.ID, verb work.Verb) (*openTask, work.Verdict) {
	o := l.open[id.Offset]
	switch {
	case o == nil:
		return l.claimUnstarted(now, id, verb)
	case o.nonce == id.Nonce:
		return o, work.Applied
	case o.nonce != 0, o.lane.hash != id.KeyHash, id.Attempt < o.attempts, o.loaded() && !nonceFits(id.Nonce, &o.task):
		return nil, work.Lost
	case o.state == checkpoint.Leased:
	case id.Attempt == o.attempts:
		// That attempt ended before the checkpoint. A late ack still counts.
		o.nonce, o.ended, o.inherited = id.Nonce, work.Nack, true
		return o, work.Applied
	case o.state == checkpoint.Dying, !o.lane.admits(o):
		return nil, work.Lost
	}
	l.attach(o, now, id)
	return o, work.Applied
}

// admits reports whether the lane's order and concurrency allow that an open
// task turns out to be running.
func (n *lane) admits(o *openTask) bool {
	if n.concurrency() == 1 {
		return n.first == o && n.running == 0
	}
	return n.hasSlot()
}

func (l *Ledger) attach(o *openTask, now time.Time, id work.ID) {
	o.nonce, o.attempts, o.inherited, o.began = id.Nonce, id.Attempt, true, now.UnixNano()
	if o.state != checkpoint.Leased {
		l.extend(o, now, o.lane.stream.Lease)
	}
	l.version++
}

// claimUnstarted serves a lease that was given out after the last checkpoint.
func (l *Ledger) claimUnstarted(now time.Time, id work.ID, verb work.Verb) (*openTask, work.Verdict) {
	for _, s := range l.streams {
		n := s.lanes[id.KeyHash]
		if n == nil {
			continue
		}
		depth, queued := n.search(id.Offset)
		if !queued && !n.parks(id.Offset) {
			continue
		}
		strict := n.concurrency() == 1
		if !n.hasSlot() || depth >= claimDepth || strict && (depth > 0 || n.first != nil) {
			return nil, work.Lost
		}
		if !queued {
			l.reach(s, n.unstarted())
			n.claimed = true
			l.update(n)
			return nil, work.Later
		}
		if !nonceFits(id.Nonce, &n.queue[depth]) {
			return nil, work.Lost
		}
		o := l.startAt(n, depth)
		l.attach(o, now, id)
		return o, work.Applied
	}
	_, finished := l.restored[id.Offset]
	unread := l.frontier
	if stream := nonceStream(id.Nonce); stream < len(l.streams) {
		unread = l.position(l.streams[stream])
	}
	if id.Offset >= unread && !finished {
		return nil, work.Later
	}
	if last, ok := l.lastLease.Peek(id.Offset); verb != work.Ack || ok && last != id.Nonce {
		return nil, work.Lost
	}
	return nil, work.Applied
}

// startAt opens the task at that depth of a lane's queue, and as ready tasks
// those before it.
func (l *Ledger) startAt(n *lane, depth int) *openTask {
	l.reach(n.stream, n.queue[depth].offset)
	for range depth {
		l.setState(l.start(n), checkpoint.Ready)
	}
	return l.start(n)
}
