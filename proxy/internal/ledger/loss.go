package ledger

import "github.com/keyfan/keyfan/proxy/internal/checkpoint"

// Deleted tells the ledger that Kafka no longer has anything below start.
// Tasks that are in memory are still delivered.
func (l *Ledger) Deleted(start int64) {
	low, high := start, int64(0) // the span in which ranges lost something
	lose := func(from, to int64) { low, high = min(low, from), max(high, min(to, start)) }
	if l.frontier < start {
		lose(l.frontier, start)
		l.frontier, l.epoch = start, -1
	}
	for _, s := range l.streams {
		if s.tail != none && s.tail < start {
			lose(s.tail, start)
			s.estimated = true
			l.moveStream(s, start)
		}
		for _, n := range s.sortedLanes() {
			if n.parked() && n.tail < start {
				lose(n.tail, n.end)
				gone := int64(float64(n.count) * float64(min(start, n.end)-n.tail) / float64(n.end-n.tail))
				n.tail, n.count, s.parked, s.estimated = start, n.count-gone, s.parked-gone, true
			}
			for o := n.first; o != nil && o.offset < start; o = o.next {
				if !o.loaded() {
					l.vanished(o)
				}
			}
			l.update(n)
		}
	}
	l.losses.Offsets += max(high-low, 0)
	l.version++
}

// vanished deals with an open task that neither memory nor Kafka has. One that
// is leased still waits for its ack.
func (l *Ledger) vanished(o *openTask) {
	if o.state == checkpoint.Leased {
		l.markRead(o)
		o.gone = true
		return
	}
	l.losses.Offsets++
	l.remove(o)
}

// Truncate forgets everything from an offset on, as Kafka did, and scans again
// from there. It returns how many unfinished tasks it knows to be lost.
func (l *Ledger) Truncate(from int64) (lost int64) {
	l.EndPass()
	for _, s := range l.streams {
		if s.tail >= from {
			s.tail = none
		}
		for _, n := range s.sortedLanes() {
			before := n.count
			lost += l.clip(n, from) + before - n.count
			s.parked -= before - n.count
			for n.last != nil && n.last.offset >= from {
				l.remove(n.last)
				lost++
			}
			l.update(n)
		}
		s.horizon, s.estimated = min(s.horizon, from), true
	}
	for offset := range l.restored {
		if offset >= from {
			delete(l.restored, offset)
		}
	}
	for _, rule := range l.skips {
		rule.end = min(rule.end, from)
	}
	l.lastLease.Purge()
	l.frontier, l.epoch = min(l.frontier, from), -1
	l.version++
	return lost
}
