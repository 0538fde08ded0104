package dispatch

import (
	"slices"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/feed"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// Frontier returns where to scan from, and whether to scan at all.
func (p *Partition) Frontier() (feed.Position, bool) {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	if p.frozen {
		return feed.Position{}, false
	}
	offset, epoch := p.ledger.Frontier()
	return feed.Position{Offset: offset, Epoch: epoch, Fences: p.fences}, offset < p.stop && p.ledger.WantsScan()
}

// Follows reports whether the records of a scan that begins at from would be taken.
func (p *Partition) Follows(from feed.Position) bool {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	_, ok := p.follows(from)
	return ok
}

func (p *Partition) follows(from feed.Position) (frontier int64, ok bool) {
	if p.frozen {
		return 0, false
	}
	frontier, _ = p.ledger.Frontier()
	return frontier, from.Fences == p.fences && from.Offset <= frontier
}

// Fence makes void the reads under way.
func (p *Partition) Fence() {
	p.change(func() {
		p.fences++
		p.ledger.EndPass()
	})
}

// change runs f under the lock, unless the partition is frozen.
func (p *Partition) change(f func()) {
	now := p.d.lock()
	defer p.d.unlock(now)
	if !p.frozen {
		f()
	}
}

// Append gives the ledger the next records of a scan that began at from. It
// also returns the frontier.
func (p *Partition) Append(from feed.Position, c batch.Chunk) (fed feed.Outcome, frontier int64) {
	d := p.d
	now := d.lock()
	defer d.unlock(now)
	frontier, ok := p.follows(from)
	if !ok {
		return feed.Void, frontier
	}
	if i := slices.IndexFunc(c.Matches, func(m batch.Match) bool { return m.Offset >= p.stop || m.Timestamp >= p.stopStamp }); i >= 0 {
		p.stop = min(p.stop, c.Matches[i].Offset)
		c.Matches = c.Matches[:i]
	}
	if c.Next >= p.stop {
		c.Next, fed = p.stop, feed.Void
	}
	for shedAt := int64(-1); !p.ledger.Append(c, false); shedAt = frontier {
		frontier, _ = p.ledger.Frontier()
		if frontier == shedAt {
			p.ledger.Append(c, true)
			break
		}
		if !d.pause.overruled && !d.starving(now) {
			d.pause.begin(now)
			return feed.Full, frontier
		}
		d.pause.overruled = false
		d.buffer.Shed()
	}
	frontier, _ = p.ledger.Frontier()
	return fed, frontier
}

// NotifyCatchUp names the channel to signal when BeginCatchUp may have a read.
func (p *Partition) NotifyCatchUp(c chan<- struct{}) { p.change(func() { p.thirst = c }) }

// WantsCatchUp reports whether BeginCatchUp may have a read.
func (p *Partition) WantsCatchUp() bool {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	return !p.frozen && p.ledger.Thirsty()
}

// BeginCatchUp returns the next catch-up read. End it with EndCatchUp.
func (p *Partition) BeginCatchUp() (read feed.CatchUp, ok bool) {
	p.change(func() {
		if p.ledger.Thirsty() {
			var next ledger.Read
			next, ok = p.ledger.BeginPass()
			_, epoch := p.ledger.Frontier()
			read = feed.CatchUp{From: feed.Position{Offset: next.From, Epoch: epoch, Fences: p.fences}, Room: next.Room, Unmatched: next.Unmatched}
		}
	})
	return read, ok
}

// Refill gives the ledger the next records of a pass, and reports whether it wants more.
func (p *Partition) Refill(from feed.Position, c batch.Chunk) (more bool) {
	p.change(func() { more = from.Fences == p.fences && p.ledger.Refill(c) })
	return more
}

// EndCatchUp returns how far the pass came, and the bytes of memory that it filled.
func (p *Partition) EndCatchUp(from feed.Position) (to, took int64) {
	p.change(func() {
		if from.Fences == p.fences {
			to, took = p.ledger.EndPass()
		}
	})
	return to, took
}

// Deleted says that Kafka no longer has anything below start.
func (p *Partition) Deleted(start int64) { p.change(func() { p.ledger.Deleted(start) }) }

// Truncate says that the log was cut back to an offset.
func (p *Partition) Truncate(to int64) {
	p.change(func() {
		frontier, _ := p.ledger.Frontier()
		p.fences++
		lost := p.ledger.Truncate(to)
		p.d.losses.Offsets += lost
		p.end = min(p.end, to)
		p.Log.Error("the log was cut back; scanning again from where it differs",
			"from", to, "scanned_to", frontier, "unfinished_tasks_lost", lost)
	})
}

// Lose counts a task whose record Kafka no longer has.
func (p *Partition) Lose() { p.change(func() { p.lose(ledger.Losses{Offsets: 1}) }) }

// SetEnd notes the log's last stable offset.
func (p *Partition) SetEnd(end int64) {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	p.end = max(p.end, end)
}

// SetStopped notes why the partition cannot be read, or with "" that it can.
func (p *Partition) SetStopped(reason string) {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	p.stopped = reason
}
