package ledger

import (
	"bytes"
	"math"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// Gate applies the limits that hold per key. It returns the zero time if the lane
// may start a task now, which it then counts, or else when to ask again. With
// busy, it is also asked again as soon as a lease of the lane ends.
type Gate func(n *Lane, now time.Time) (until time.Time, busy bool)

// Pull is what Take needs to know about a pull.
type Pull struct {
	Key    []byte // nil for any
	Lease  time.Duration
	Holder string
	Gate   Gate
}

// Grant is a task under a new lease.
type Grant struct {
	batch.Record
	Hash    uint64
	Attempt int32
	Nonce   uint64
	Lease   time.Duration
}

// Ready reports whether a pull of any key may find a task.
func (s *Stream) Ready() bool { return s.ready.Len() > 0 && s.Ledger.Unsorted == 0 }

// Offers reports whether a pull of that key may find a task in the lane.
func (n *Lane) Offers(key []byte) bool {
	switch again, may := n.Turn(); {
	case !may || n.Stream.Ledger.Unsorted > 0:
		return false
	case again != nil:
		return again.Record.Loaded() && bytes.Equal(again.Record.Record().Key, key)
	case n.Waiting.Len() > 0:
		return bytes.Equal(n.Waiting.First().Record().Key, key)
	}
	return n.Waiting.Empty() && n.Later > 0 && bytes.Equal(n.Key, key)
}

// Take leases one task, from the lane whose turn it is or that the pull names.
func (s *Stream) Take(now time.Time, p *Pull) (Grant, bool) {
	for n := s.next(p.Key); n != nil; n = s.next(p.Key) {
		if !n.Ready() { // the key's next task is past the horizon
			s.reach(n.FirstUnstarted().Offset())
			continue
		}
		if until, busy := p.Gate(n, now); !until.IsZero() {
			n.holdUntil(until, busy)
			continue
		}
		return n.grant(now, p), true
	}
	return Grant{}, false
}

func (s *Stream) next(key []byte) *Lane {
	if key == nil && s.Ready() {
		return s.ready.Front()
	}
	if n := s.Lane(checkpoint.Hash(key)); key != nil && n != nil && n.Offers(key) {
		return n
	}
	return nil
}

func (n *Lane) grant(now time.Time, p *Pull) Grant {
	s := n.Stream
	o, _ := n.Turn()
	if o == nil {
		o = n.start()
	}
	o.reissued = o.Attempts > 0 || o.nonce != 0
	o.Attempts = min(o.Attempts+1, math.MaxInt32-1)
	o.nonce = work.NewNonce(s.Ledger.book.cfg.Rand.Uint64(), s.Index, o.Timestamp)
	o.ended, o.began, o.Holder, o.lease = 0, now.UnixNano(), p.Holder, s.Lease
	o.extend(now, p.Lease)
	if p.Key != nil { // the key's other partitions go first next time
		n.index(false)
		n.index(true)
	}
	s.ready.Set(&n.inTurn, false) // and the other lanes
	n.settled()
	return Grant{o.Record.Record(), n.Hash, o.Attempts, o.nonce, o.lease}
}
