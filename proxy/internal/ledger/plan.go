package ledger

import "github.com/keyfan/keyfan/proxy/internal/checkpoint"

// Read is one fetch that the ledger wants, to load parked work again.
type Read struct {
	From int64
	// Room is about how many bytes of memory the fetch should fill.
	Room int64
	// Unmatched asks for the records that match nothing too, with stream -1.
	Unmatched bool
}

// urgency is how much a lane or stream needs a read.
type urgency int

const (
	notDue  urgency = iota
	wanted          // if there is room
	starved         // even if other work must be parked for it
)

// due says whether a lane's parked range should be read now.
func (l *Ledger) due(n *lane) urgency {
	again, may, loaded := n.turn()
	switch {
	case len(n.queue) == 0 && (n.claimed || n.skip != nil && !n.skip.dead || n.skip != nil && n.resting == 0),
		may && !loaded && again == nil:
		return starved
	case n.credit > 0, !n.named, n.flowing && n.bytes < l.buffer.allowance()/4:
		return wanted
	}
	return notDue
}

// dueTask says whether an open task that is not in memory should be read now.
func (l *Ledger) dueTask(o *openTask) urgency {
	again, _, _ := o.lane.turn()
	switch {
	case o == again, o.state == checkpoint.Dying && !l.buffer.WriterStuck:
		return starved
	case o.unread:
		return wanted
	}
	return notDue
}

func (l *Ledger) dueStream(s *stream) urgency {
	switch l.widen(s); {
	case s.beyond.Len() == 0 && l.roomy(s):
		return starved
	case s.credit > 0:
		return wanted
	}
	return notDue
}

// limit is how full the buffer may get for a read of that urgency.
func (b *Buffer) limit(u urgency) int64 {
	if u == starved {
		return b.cfg.Limit
	}
	return b.eighths(7)
}

// Thirsty reports whether BeginPass may have something to read.
func (l *Ledger) Thirsty() bool { return l.thirsty && l.pass == nil }

// need is a place from which something should be read.
type need struct {
	from    int64
	urgency urgency
	stream  *stream
	served  int
	whole   bool // for the stream's own tail, which brings new lanes
	free    bool // takes no memory
}

func (l *Ledger) needs() (needs []need) {
	for _, s := range l.streams {
		if s.tail != none {
			if u := l.dueStream(s); u != notDue {
				needs = append(needs, need{from: s.tail, urgency: u, stream: s, served: s.served, whole: true})
			}
		}
		for _, n := range s.window {
			if u := l.due(n); n.parked() && u != notDue {
				needs = append(needs, need{from: n.tail, urgency: u, stream: s, served: n.served})
			}
			for o := n.first; o != nil; o = o.next {
				if l.missing(o) {
					if u := l.dueTask(o); u != notDue {
						needs = append(needs, need{from: o.offset, urgency: u, stream: s, served: n.served, free: o.unread})
					}
				}
			}
		}
	}
	return needs
}

func (l *Ledger) missing(o *openTask) bool { return !o.loaded() && !o.gone && o.offset < l.frontier }

// BeginPass chooses the next catch-up read, if one is due and there is room for
// it. Give its records to Refill, then call EndPass.
//
// Most passes begin at the lowest offset needed, so that they gather the lanes
// ahead of them. Every fourth serves whoever has starved longest, so that
// nobody waits for another's long read.
func (l *Ledger) BeginPass() (Read, bool) {
	b := l.buffer
	needs := l.needs()
	l.thirsty = len(needs) > 0
	if !l.thirsty {
		l.closing = false
		return Read{}, false
	}
	b.countCursors()
	room := func(n need) int64 { return b.room(n.stream, b.limit(n.urgency), n.whole) }
	for _, n := range needs {
		if n.urgency == starved && room(n) < b.eighths(1) {
			b.Shed()
			needs = l.needs()
			break
		}
	}
	var best *need
	for i := range needs {
		n := &needs[i]
		if enough := room(*n) >= b.eighths(1)/2 || n.urgency == starved && room(*n) > 0; !enough && !n.free {
			continue
		}
		if best == nil || n.before(best, l.passes%4 == 3) {
			best = n
		}
	}
	if best == nil {
		l.closing = false
		return Read{}, false
	}
	l.passes++
	credit := l.enlist(best.from)
	return Read{From: best.from, Room: min(credit, room(*best), b.eighths(2)), Unmatched: l.repatterned}, true
}

func (n *need) before(other *need, byWait bool) bool {
	switch {
	case byWait && n.urgency != other.urgency:
		return n.urgency > other.urgency
	case byWait && n.served != other.served:
		return n.served < other.served
	}
	return n.from < other.from
}

func (b *Buffer) countCursors() {
	b.cursors = 0
	for _, l := range b.ledgers {
		for _, s := range l.streams {
			if s.tail != none {
				b.cursors++
			}
			for _, n := range s.window {
				if n.parked() {
					b.cursors++
				}
			}
		}
	}
}
