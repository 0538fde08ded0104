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
	mostLag      int64     // in that series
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
		b.wait.since, b.wait.series, b.wait.mostLag = now, now, 0
		return
	case b.lag > 0 && b.wait.tooLong(now, b.lag, b.spillRoom() > 0):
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
// of a ledger's Effects. lag is how many offsets the log has left to scan.
func (p *Partition) ReviewStreams(lag int64) {
	b := p.buffer
	if !slices.ContainsFunc(p.Ledger.Streams, func(s *ledger.Stream) bool { return s.Rest.Empty() || s.LanesAhead() > 0 }) {
		lag = 0 // behind a stream's rest, a key would have to wait even if it were scanned
	}
	b.lag, p.lag = b.lag+lag-p.lag, lag
	for i := range p.rests {
		b.reviewHunger(&p.rests[i])
	}
}

func (w *wait) begin(now time.Time) {
	if w.on {
		return
	}
	if w.on, w.since = true, now; now.Sub(w.ended) > Patience {
		w.series, w.mostLag = now, 0
	}
}

func (w *wait) end(now time.Time) {
	if w.on {
		w.on, w.ended = false, now
	}
}

func (w *wait) tooLong(now time.Time, lag int64, canSpill bool) bool {
	series := now.Sub(w.series)
	w.mostLag = max(w.mostLag, lag)
	onCourse := float64(lag) <= float64(w.mostLag)*(1-series.Seconds()/catchUpWithin.Seconds())
	return now.Sub(w.since) > Patience || series > Patience && (canSpill || !onCourse)
}
