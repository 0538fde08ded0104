package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// Keys describes the lanes of a stream that have the oldest work, up to limit.
// key is nil for all.
func (l *Ledger) Keys(now time.Time, stream int, key []byte, limit int) []status.Key {
	s := l.streams[stream]
	var lanes []*lane
	if key == nil {
		lanes = s.sortedLanes()
	} else if n := s.lanes[checkpoint.Hash(key)]; n != nil {
		lanes = append(lanes, n)
	}
	slices.SortFunc(lanes, func(a, b *lane) int { return cmp.Compare(a.lowest(), b.lowest()) })
	keys := make([]status.Key, min(len(lanes), limit))
	for i := range keys {
		keys[i] = lanes[i].describe(now)
	}
	return keys
}

func (n *lane) lowest() int64 {
	if n.first != nil {
		return n.first.offset
	}
	return n.unstarted()
}

func (n *lane) describe(now time.Time) status.Key {
	k := status.Key{
		Unread: !n.named, Offset: n.lowest(), Age: age(now, n.oldest()), Running: n.running,
		Backlog:   n.waiting() + int64(len(n.again)+n.running+n.resting),
		Estimated: n.stream.tail != none || n.parked() && n.stream.estimated,
	}
	if n.named && n.hash != checkpoint.NoKey {
		k.Key = append([]byte{}, n.key...)
	}
	var resting *openTask
	for o := n.first; o != nil; o = o.next {
		k.Reason = cmp.Or(k.Reason, o.reason)
		if o.state == checkpoint.Leased && o.holder != "" && !slices.Contains(k.Holders, o.holder) {
			k.Holders = append(k.Holders, o.holder)
		}
		if resting == nil && (o.state == checkpoint.Retrying || o.state == checkpoint.Dying) {
			resting = o
		}
	}
	if n.first != nil {
		k.Attempt = int(n.first.attempts)
	}
	idle := len(n.again) == 0 && (n.unstarted() == none || n.resting >= maxResting)
	switch {
	case n.heldPlace != 0:
		k.Waiting = status.WaitLimited
	case n.hasSlot() && !idle:
		k.Waiting = status.WaitReady
		if again, _, loaded := n.turn(); !loaded && (again != nil || len(n.queue) == 0) {
			k.Waiting = status.WaitLoading
		}
	case resting == nil || n.running > 0 && !n.hasSlot():
		k.Waiting = status.WaitRunning
	case resting.state == checkpoint.Dying:
		k.Waiting = status.WaitDeadLetter
	default:
		k.Waiting, k.RetryIn = status.WaitBackoff, max(time.Unix(0, resting.due).Sub(now), 0)
	}
	return k
}
