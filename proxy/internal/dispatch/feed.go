package dispatch

import (
	"context"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/buffer"
	"github.com/keyfan/keyfan/proxy/internal/feed"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// Frontier returns where to scan from, and whether to scan at all.
func (p *Partition) Frontier() (feed.Position, bool) {
	p.d.mu.Lock()
	defer p.d.release()
	if p.frozen {
		return feed.Position{}, false
	}
	l := p.ledger
	return feed.Position{Offset: l.Frontier, Epoch: l.Epoch, Fences: p.fences}, l.Frontier < p.stop && p.buffer.WantsScan()
}

// Follows reports whether the records of a scan that begins at from would be taken.
func (p *Partition) Follows(from feed.Position) bool {
	p.d.mu.Lock()
	defer p.d.release()
	_, ok := p.follows(from)
	return ok
}

func (p *Partition) follows(from feed.Position) (frontier int64, ok bool) {
	if p.frozen {
		return 0, false
	}
	return p.ledger.Frontier, from.Fences == p.fences && from.Offset <= p.ledger.Frontier
}

// Fence makes void the reads under way.
func (p *Partition) Fence() {
	p.change(func() {
		p.fences++
		p.buffer.EndRead()
	})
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
	if c.Matches = p.beforeStop(c.Matches); c.Next >= p.stop {
		c.Next, fed = p.stop, feed.Void
	}
	p.noteArrival(now, c.Matches)
	for {
		taken := p.buffer.Append(c)
		p.collect()
		p.noteStop()
		if taken {
			return fed, p.ledger.Frontier
		}
		if !p.buffer.MakeRoom(now, d.workers(now)) {
			return feed.Full, p.ledger.Frontier
		}
	}
}

// WaitRoom returns when a scan that found the buffer full should try again.
func (d *Dispatcher) WaitRoom(ctx context.Context) {
	if room := d.roomSignal(); room != nil {
		select {
		case <-room:
		case <-ctx.Done():
		}
	}
}

func (d *Dispatcher) roomSignal() <-chan struct{} {
	d.mu.Lock()
	defer d.release()
	if d.room == nil && d.buffer.ScanWaits() {
		d.room = make(chan struct{})
	}
	return d.room
}

// NotifyCatchUp names the channel to signal when BeginCatchUp may have a read.
func (p *Partition) NotifyCatchUp(c chan<- struct{}) { p.change(func() { p.catchUpWanted = c }) }

// WantsCatchUp reports whether BeginCatchUp may have a read.
func (p *Partition) WantsCatchUp() bool {
	p.d.mu.Lock()
	defer p.d.release()
	return !p.frozen && p.buffer.WantsRead()
}

// BeginCatchUp returns the next catch-up read. End it with EndCatchUp.
func (p *Partition) BeginCatchUp() (read feed.CatchUp, ok bool) {
	p.change(func() {
		if p.buffer.WantsRead() {
			var next buffer.Read
			next, ok = p.buffer.BeginRead()
			read = feed.CatchUp{From: feed.Position{Offset: next.From, Epoch: p.ledger.Epoch, Fences: p.fences}, Room: next.Room, Unmatched: next.Unmatched}
		}
	})
	return read, ok
}

// Refill gives the ledger the next records of a catch-up read, and reports whether it wants more.
func (p *Partition) Refill(from feed.Position, c batch.Chunk) (more bool) {
	for {
		var progress <-chan struct{}
		more = false
		p.change(func() {
			var full bool
			if from.Fences == p.fences {
				more, full = p.buffer.Refill(c)
			}
			if full {
				progress = p.d.disk.progress
			}
		})
		if progress == nil {
			return more
		}
		select {
		case <-progress:
		case <-p.d.stopped:
			return false
		}
	}
}

// EndCatchUp returns how far the read came, and the bytes of memory that it filled.
func (p *Partition) EndCatchUp(from feed.Position) (to, took int64) {
	p.change(func() {
		if from.Fences == p.fences {
			to, took = p.buffer.EndRead()
		}
	})
	return to, took
}

// Deleted says that Kafka no longer has anything below start.
func (p *Partition) Deleted(start int64) { p.change(func() { p.ledger.Deleted(start) }) }

// Truncate says that the log was cut back to an offset.
func (p *Partition) Truncate(to int64) {
	p.change(func() {
		frontier := p.ledger.Frontier
		p.fences++
		p.requests.Truncate(to)
		lost := p.buffer.Truncate(to)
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
	defer p.d.release()
	if !p.frozen {
		if p.end = max(p.end, end); p.firstEnd < 0 {
			p.firstEnd = end
		}
		p.buffer.ReviewStreams(p.lag())
	}
}

// SetStopped notes why the partition cannot be read, or with "" that it can.
func (p *Partition) SetStopped(reason string) {
	p.d.mu.Lock()
	defer p.d.release()
	p.stopped = reason
}
