package dispatch

import (
	"slices"

	"github.com/keyfan/keyfan/internal/batch"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// Cursor is where a read begins. The records of a read are taken only if they
// follow on from the frontier, and the log has not been in doubt since.
type Cursor struct {
	Offset int64
	Epoch  int32 // of the batch before the frontier, or -1
	fences int
}

// Frontier returns where to scan from, and whether to scan at all.
func (p *Partition) Frontier() (Cursor, bool) {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	if p.frozen {
		return Cursor{}, false
	}
	offset, epoch := p.ledger.Frontier()
	return Cursor{offset, epoch, p.fences}, offset < p.stop && p.ledger.WantsScan()
}

// Follows reports whether the records of a scan that begins at from would be taken.
func (p *Partition) Follows(from Cursor) bool {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	_, ok := p.follows(from)
	return ok
}

func (p *Partition) follows(from Cursor) (frontier int64, ok bool) {
	if p.frozen {
		return 0, false
	}
	frontier, _ = p.ledger.Frontier()
	return frontier, from.fences == p.fences && from.Offset <= frontier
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

// Fed is what became of a chunk.
type Fed int

// The outcomes of Append.
const (
	Taken Fed = iota
	Full      // call WaitRoom, then offer the same records again
	Void      // drop the rest of this read
)

// Append gives the ledger the next records of a scan that began at from. It
// also returns the frontier.
func (p *Partition) Append(from Cursor, c batch.Chunk) (fed Fed, frontier int64) {
	d := p.d
	now := d.lock()
	defer d.unlock(now)
	frontier, ok := p.follows(from)
	if !ok {
		return Void, frontier
	}
	if i := slices.IndexFunc(c.Matches, func(m batch.Match) bool { return m.Offset >= p.stop || m.Timestamp >= p.stopStamp }); i >= 0 {
		p.stop = min(p.stop, c.Matches[i].Offset)
		c.Matches = c.Matches[:i]
	}
	if c.Next >= p.stop {
		c.Next, fed = p.stop, Void
	}
	for shedAt := int64(-1); !p.ledger.Append(c, false); shedAt = frontier {
		frontier, _ = p.ledger.Frontier()
		if frontier == shedAt {
			p.ledger.Append(c, true)
			break
		}
		if !d.pause.overruled && !d.starving(now) {
			d.pause.begin(now)
			return Full, frontier
		}
		d.pause.overruled = false
		d.buffer.Shed()
	}
	frontier, _ = p.ledger.Frontier()
	return fed, frontier
}

// NotifyThirst names the channel to signal when BeginPass may have a read.
func (p *Partition) NotifyThirst(c chan<- struct{}) { p.change(func() { p.thirst = c }) }

// Thirsty reports whether BeginPass may have a read.
func (p *Partition) Thirsty() bool {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	return !p.frozen && p.ledger.Thirsty()
}

// BeginPass returns the next catch-up read. End it with EndPass.
func (p *Partition) BeginPass() (read ledger.Read, from Cursor, ok bool) {
	p.change(func() {
		if p.ledger.Thirsty() {
			read, ok = p.ledger.BeginPass()
			_, epoch := p.ledger.Frontier()
			from = Cursor{read.From, epoch, p.fences}
		}
	})
	return read, from, ok
}

// Refill gives the ledger the next records of a pass, and reports whether it wants more.
func (p *Partition) Refill(from Cursor, c batch.Chunk) (more bool) {
	p.change(func() { more = from.fences == p.fences && p.ledger.Refill(c) })
	return more
}

// EndPass returns how far the pass came, and the bytes of memory that it filled.
func (p *Partition) EndPass(from Cursor) (to, took int64) {
	p.change(func() {
		if from.fences == p.fences {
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
