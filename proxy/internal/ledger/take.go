package ledger

import (
	"bytes"
	"cmp"
	"math"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// Gate applies the limits that hold per key. It returns the zero time if the lane
// may start its next task now, which it then counts, or else when to ask again. With
// busy, it is also asked again as soon as a lease of the lane ends. joins says that the
// task would add to a run.
type Gate func(n *Lane, next block.Task, joins bool, now time.Time) (until time.Time, busy bool)

// Pull is what Take needs to know about a pull.
type Pull struct {
	Key     []byte // nil for any
	ByOrder bool   // Key is an order key, and not a record's
	MaySeek bool   // there is memory for another lane to go ahead
	PerKey  int    // the longest run; 0 is 1
	Lease   time.Duration
	Holder  string
	Gate    Gate

	last   *Task // of the run that Take began
	left   int   // how many more tasks that run may have
	random uint64
}

// Grant is a task under a new lease.
type Grant struct {
	block.Task // the ledger's: do not release it
	Attempt    int32
	Nonce      uint64
	Lease      time.Duration
}

// Ready reports whether a pull of any key may find a task.
func (s *Stream) Ready() bool { return s.ready.Len() > 0 && s.Ledger.Unsorted == 0 }

// Offers reports whether a pull of that key may find a task in the lane.
func (n *Lane) Offers(key []byte, byOrder bool) bool {
	switch again, may := n.Turn(); {
	case !may || n.Stream.Ledger.Unsorted > 0:
		return false
	case n.Ready():
		return hasKey(n.record(again), key, byOrder)
	case again != nil || !n.Waiting.Empty() || n.Later == 0 || !n.Stream.roomAhead():
		return false
	case byOrder:
		return bytes.Equal(n.Key, key)
	}
	return bytes.Equal(n.RecordKey(), key)
}

func hasKey(t block.Task, key []byte, byOrder bool) bool {
	own := t.Record().Key
	if byOrder {
		own = t.Lane()
	}
	return own != nil && bytes.Equal(own, key)
}

// record is that of again, or with nil that of the first waiting task.
func (n *Lane) record(again *Task) block.Task {
	if again != nil {
		return again.Record
	}
	return n.Waiting.First()
}

// Take leases one task, from the lane whose turn it is or that the pull names.
// It begins a run, to which TakeNext adds.
func (s *Stream) Take(now time.Time, p *Pull) (Grant, bool) {
	p.left = 0
	for n := s.next(p); n != nil; n = s.next(p) {
		again, _ := n.Turn()
		if !n.Ready() { // the key's next task is past the horizon
			n.bringForward(p.MaySeek)
		} else if again == nil && !s.HasRoom() {
			n.waitForRoom()
		} else if until, busy := p.Gate(n, n.record(again), false, now); !until.IsZero() {
			n.holdUntil(until, busy)
		} else {
			p.last, p.left, p.random = nil, again.longestRun(p.PerKey), s.Ledger.book.cfg.Rand.Uint64()
			return n.grant(now, p, again), true
		}
	}
	return Grant{}, false
}

func (s *Stream) next(p *Pull) *Lane {
	switch {
	case p.Key == nil && s.Ready():
		if s.turnsWarm--; s.turnsWarm <= 0 {
			s.turnsWarm = s.warmTurns()
		}
		return s.ready.Front()
	case p.Key == nil:
	case p.ByOrder || s.Order == 0:
		if n := s.Lane(checkpoint.Hash(p.Key)); n != nil && n.Offers(p.Key, p.ByOrder) {
			return n
		}
	default:
		for n := range s.Offering(p.Key, false) {
			if n.Stream == s {
				return n
			}
		}
	}
	return nil
}

// grant leases again, or with nil the lane's first waiting task.
func (n *Lane) grant(now time.Time, p *Pull, again *Task) Grant {
	s, o := n.Stream, again
	if o == nil {
		o = n.start()
	}
	o.reissued = o.Attempts > 0 || o.mark != 0
	o.Attempts, o.mark = min(o.Attempts+1, math.MaxInt32-1), o.mark.Next(s.Ledger.term)
	o.nonce = work.NewNonce(o.mark, p.random, s.Index, o.Timestamp)
	o.ended, o.revoked, o.began, o.Holder, o.lease = 0, false, now.UnixNano(), p.Holder, cmp.Or(p.Lease, s.Lease)
	o.join(p.last)
	if p.last, p.left = o, p.left-1; s.Sync {
		now = now.Add(ConfirmWithin)
	}
	o.restartLease(now)
	if p.Key != nil { // the key's other partitions go first next time
		n.index(false)
		n.index(true)
	}
	s.ready.Set(&n.inTurn, false) // and the other lanes
	n.settled()
	return Grant{o.Record, o.Attempts, o.nonce, o.lease}
}
