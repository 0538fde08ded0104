package ledger

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// Restore opens a partition's ledger from its checkpoint. The scan resumes at
// the frontier and everything below is parked, so live keys do not wait for a
// re-read. A leased task is held back for its lease's length, for its worker
// to claim.
func (b *Buffer) Restore(now time.Time, c *checkpoint.Checkpoint) *Ledger {
	lastLease, _ := simplelru.NewLRU[int64, uint64](1024, nil) // fails only for a size below 1
	l := &Ledger{
		buffer: b, topic: c.Topic, frontier: c.Frontier, epoch: c.Epoch, spanned: c.Spanned, thirsty: true,
		open: map[int64]*openTask{}, restored: map[int64]struct{}{}, lastLease: lastLease, skips: map[uint64]*skipRule{},
		timers: queue[*openTask]{
			key:   func(o *openTask) int64 { return o.due },
			place: func(o *openTask) *int32 { return &o.timerPlace }},
		dying: queue[*openTask]{
			key:   func(o *openTask) int64 { return o.offset },
			place: func(o *openTask) *int32 { return &o.dyingPlace }},
		held: queue[*lane]{
			key:   func(n *lane) int64 { return n.heldUntil },
			place: func(n *lane) *int32 { return &n.heldPlace }},
		repatterned: c.Patterns != b.cfg.Patterns || len(c.Streams) > len(b.cfg.Streams),
	}
	b.ledgers = append(b.ledgers, l)
	for index := range b.cfg.Streams {
		s := &stream{
			index: index, Policy: &b.cfg.Streams[index], lanes: map[uint64]*lane{},
			beyond: queue[*lane]{
				key:   func(n *lane) int64 { return n.beyondAt },
				place: func(n *lane) *int32 { return &n.beyondPlace }},
			finished: tally{base: c.Offset()},
		}
		s.horizon = c.From(index)
		if l.repatterned { // any key may have been in any stream
			for old := range c.Streams {
				s.horizon = min(s.horizon, c.From(old))
			}
		}
		l.moveStream(s, s.horizon)
		if index < len(c.Streams) {
			s.parked, s.matched, s.estimated = c.Streams[index].Backlog, c.Streams[index].Matched, true
			s.untouched = min(c.Streams[index].Untouched, s.horizon)
		}
		l.streams = append(l.streams, s)
	}
	for _, e := range c.Entries {
		s := l.streams[min(e.Stream, len(l.streams)-1)]
		switch {
		case e.State != checkpoint.Tail:
			l.restoreTask(now, s, e)
		case l.repatterned:
			for _, s := range l.streams {
				l.restoreTail(s, e)
			}
		default:
			l.restoreTail(s, e)
		}
	}
	return l
}

func (l *Ledger) restoreTail(s *stream, e checkpoint.Entry) {
	if e.Offset >= l.position(s) {
		return
	}
	n := l.laneOf(s, e.Hash)
	if !n.parked() || e.Offset < n.tail {
		n.tail, n.end, n.count = e.Offset, l.position(s), e.Backlog
	}
	l.update(n)
}

func (l *Ledger) restoreTask(now time.Time, s *stream, e checkpoint.Entry) {
	if l.open[e.Offset] != nil {
		return
	}
	o := l.adopt(l.laneOf(s, e.Hash), &openTask{
		task: task{offset: e.Offset}, attempts: e.Attempts, lease: e.Lease, unread: true, began: now.UnixNano(),
	})
	state := e.State
	switch {
	case state == checkpoint.Leased:
		o.due = now.Add(e.Lease).UnixNano()
	case state == checkpoint.Retrying:
		o.due = time.Unix(e.RetryAt, 0).UnixNano()
	case state == checkpoint.Dying && !l.buffer.cfg.DeadLetters:
		state = checkpoint.Ready
	}
	l.setState(o, state)
	l.update(o.lane)
	s.parked--
	l.restored[e.Offset], l.restoredEnd = struct{}{}, max(l.restoredEnd, e.Offset+1)
	if l.repatterned {
		l.unsorted++
	}
}
