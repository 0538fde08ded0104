package buffer

import (
	"slices"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// Workers is what the buffer needs to know about them.
type Workers struct {
	Starving bool // a pull waits for want of tasks
	Working  bool // some have taken a task lately, or hold one
}

// wait is the scan waiting for room.
type wait struct {
	on           bool
	since, ended time.Time
	series       time.Time // since when waits have followed each other within Patience
	overruled    bool      // the scan is to shed what fills the buffer, once
}

// ScanWaits reports whether the scan must wait for room.
func (b *Buffer) ScanWaits() bool { return b.wait.on }

// MakeRoom follows an Append that stopped. It makes room and returns true if
// somebody is held up, and otherwise makes the scan wait.
func (p *Partition) MakeRoom(now time.Time, w Workers) bool {
	b := p.buffer
	if b.store.Writing == 0 && b.store.Waste() >= 2*b.compactAt {
		if b.compact(); b.spacious() {
			return true
		}
	}
	if b.store.Writing > 0 || !b.wait.overruled && !w.Starving {
		b.wait.begin(now)
		return false
	}
	b.wait.overruled = false
	if b.Shed(); b.store.Writing > 0 { // the room comes as that is written
		b.wait.begin(now)
		return false
	}
	p.shedAt = p.Ledger.Frontier
	return true
}

// FoundNothing notes a pull that got no task and does not wait for one.
func (b *Buffer) FoundNothing() { b.wait.overruled = b.wait.overruled || b.wait.on }

// EndWait lets a waiting scan try again.
func (b *Buffer) EndWait(now time.Time) { b.wait.end(now) }

// ReviewWait ends the scan's wait if there is room, or if it holds somebody up.
func (b *Buffer) ReviewWait(now time.Time, w Workers) {
	switch {
	case b.spacious():
		b.wait.overruled = false
	case b.store.Writing > 0:
		return
	case b.wait.overruled, w.Starving:
	case !w.Working: // nobody is held up, and whoever comes gets the full time
		b.wait.since, b.wait.series = now, now
		return
	case b.holdingUp > 0 && b.wait.tooLong(now, b.spillRoom() > 0):
		b.wait.overruled = true
	default:
		return
	}
	b.wait.end(now)
}

func (b *Buffer) spacious() bool {
	return b.Used() <= b.resumeAt && cost(&b.Book.Usage) <= b.resumeAt/2
}

// ReviewStreams brings the buffer's view of the streams up to date, after the lanes
// of a ledger's Effects. lagging says whether the log has more to scan.
func (p *Partition) ReviewStreams(lagging bool) {
	b := p.buffer
	if p.holdingUp {
		b.holdingUp--
	}
	// Behind a stream's rest, a key would have to wait even if it were scanned.
	p.holdingUp = lagging && slices.ContainsFunc(p.Ledger.Streams, func(s *ledger.Stream) bool { return s.Rest.Empty() || s.LanesAhead() > 0 })
	if p.holdingUp {
		b.holdingUp++
	}
	for i := range p.rests {
		b.reviewHunger(&p.rests[i])
	}
}

func (w *wait) begin(now time.Time) {
	if w.on {
		return
	}
	if w.on, w.since = true, now; now.Sub(w.ended) > Patience {
		w.series = now
	}
}

func (w *wait) end(now time.Time) {
	if w.on {
		w.on, w.ended = false, now
	}
}

func (w *wait) tooLong(now time.Time, canSpill bool) bool {
	series := now.Sub(w.series)
	return now.Sub(w.since) > Patience || canSpill && series > Patience || series > patienceWithoutSpill
}
