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
	overruled    bool // the scan is to park what fills the buffer, once
	series       series
}

// series is a run of waits with less than Patience between them.
type series struct {
	since   time.Time
	mostLag int64
	tooSlow bool // stays set, since parking makes the scan look fast
}

// ScanWaits reports whether the scan must wait for room.
func (b *Buffer) ScanWaits() bool { return b.wait.on }

// MakeRoom follows an Append that stopped. It makes room and returns true if
// somebody is held up, and otherwise makes the scan wait.
func (p *Partition) MakeRoom(now time.Time, w Workers) bool {
	b := p.buffer
	if b.store.Waste() >= 2*b.compactAt {
		if b.compact(); b.spacious() {
			return true
		}
	}
	if !b.wait.overruled && !w.Starving {
		b.wait.begin(now)
		return false
	}
	b.wait.overruled, p.shedAt = false, p.Ledger.Frontier
	b.Shed()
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
	case b.wait.overruled, w.Starving:
	default:
		b.wait.observe(now, w.Working, b.lag)
		if b.wait.overruled = b.wait.tooLong(now) && b.holdingUp > 0; !b.wait.overruled {
			return
		}
	}
	b.wait.end(now)
}

func (b *Buffer) spacious() bool {
	return b.Used() <= b.resumeAt && cost(&b.Book.Usage) <= b.resumeAt/2
}

// SetLag says how many offsets are left to scan. Call it after each change to the ledger.
func (p *Partition) SetLag(offsets int64) {
	b := p.buffer
	if p.holdingUp {
		b.holdingUp--
	}
	// Behind a stream's rest, a key would have to wait even if it were scanned.
	p.holdingUp = offsets > 0 && slices.ContainsFunc(p.Ledger.Streams, func(s *ledger.Stream) bool { return s.Rest.Empty() })
	if p.holdingUp {
		b.holdingUp++
	}
	b.lag, p.lag = b.lag+offsets-p.lag, offsets
}

func (w *wait) begin(now time.Time) {
	if w.on {
		return
	}
	if w.on, w.since = true, now; now.Sub(w.ended) > Patience {
		w.series = series{since: now}
	}
}

func (w *wait) end(now time.Time) {
	if w.on {
		w.on, w.ended = false, now
	}
}

// observe notes how the workers are doing. lag must fall steadily enough to be gone in time.
func (w *wait) observe(now time.Time, working bool, lag int64) {
	if !working { // nobody is held up, and whoever comes gets the full time
		w.since, w.series = now, series{since: now}
		return
	}
	s := &w.series
	s.mostLag = max(s.mostLag, lag)
	if held := now.Sub(s.since); held > Patience {
		s.tooSlow = s.tooSlow || float64(lag) > float64(s.mostLag)*(1-held.Seconds()/catchUpWithin.Seconds())
	}
}

// tooLong reports whether the workers have shown that they do not keep up.
func (w *wait) tooLong(now time.Time) bool { return w.series.tooSlow || now.Sub(w.since) > Patience }
