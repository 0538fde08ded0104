package ledger

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// Restore opens a partition's ledger from its checkpoint. The scan resumes at
// the frontier and everything below is parked, so live keys do not wait for a
// catch-up read. A leased task is held back for its lease's length, for its worker
// to claim.
func (b *Book) Restore(now time.Time, c *checkpoint.Checkpoint) *Ledger {
	l := &Ledger{
		book: b, topic: c.Topic, Frontier: c.Frontier, Epoch: c.Epoch, Spanned: c.Spanned,
		listed:      map[int64]bool{},
		Repatterned: c.Patterns != b.cfg.Patterns || len(c.Streams) > len(b.Streams),
	}
	l.lastLease, _ = simplelru.NewLRU[int64, uint64](1024, nil) // fails only for a size below 1
	l.touched.Item = l
	for index := range b.Streams {
		l.restoreStream(index, c)
	}
	for _, e := range c.Entries {
		s := l.Streams[min(e.Stream, len(l.Streams)-1)]
		switch {
		case e.State != checkpoint.Tail:
			s.restoreTask(now, e)
		case l.Repatterned:
			for _, s := range l.Streams {
				s.restoreTail(e)
			}
		default:
			s.restoreTail(e)
		}
	}
	for index, s := range l.Streams[:min(len(l.Streams), len(c.Streams))] {
		if s.Waiting.ParkedLists > 0 {
			s.Waiting.Parked = c.Streams[index].Backlog - s.Backlog()
		}
	}
	l.unsave()
	return l
}

func (l *Ledger) restoreStream(index int, c *checkpoint.Checkpoint) {
	s := &Stream{Totals: &l.book.Streams[index], Ledger: l, Waiting: l.book.store.Account(index)}
	l.Streams = append(l.Streams, s)
	horizon := c.From(index)
	if l.Repatterned { // any key may have been in any stream
		for old := range c.Streams {
			horizon = min(horizon, c.From(old))
		}
	}
	s.Rest.Open(&s.Waiting)
	s.Rest.Cover(horizon, c.Frontier, 0)
	s.finished.Forget(c.Offset())
	if index < len(c.Streams) {
		s.Matched, s.untouched = c.Streams[index].Matched, min(c.Streams[index].Untouched, horizon)
	}
}

func (s *Stream) restoreTail(e checkpoint.Entry) {
	if e.Offset < s.Horizon() {
		n := s.laneOf(e.Hash)
		n.Waiting.Cover(e.Offset, s.Horizon(), e.Backlog)
		n.update()
	}
}

func (s *Stream) restoreTask(now time.Time, e checkpoint.Entry) {
	l := s.Ledger
	if l.listed[e.Offset] {
		return
	}
	o := s.laneOf(e.Hash).link(&Task{Offset: e.Offset, Attempts: e.Attempts, lease: e.Lease, Unread: true, began: now.UnixNano()})
	state := e.State
	switch {
	case state == checkpoint.Leased:
		o.Due = now.Add(e.Lease).UnixNano()
	case state == checkpoint.Retrying:
		o.Due = time.Unix(e.RetryAt, 0).UnixNano()
	case state == checkpoint.Dying && !l.book.cfg.DeadLetters:
		state = checkpoint.Ready
	}
	o.setState(state)
	o.Lane.update()
	l.listed[e.Offset], l.ListedEnd = true, max(l.ListedEnd, e.Offset+1)
	if l.Repatterned {
		l.Unsorted++
	}
}

// markRead notes that more than the checkpoint is known of a task, or ever will be.
func (o *Task) markRead() {
	l := o.Lane.Stream.Ledger
	if o.Unread && l.Repatterned {
		l.Unsorted--
		l.effects.Sorted = l.Unsorted == 0
	}
	o.Unread = false
}
