package dispatch

import (
	"context"
	"slices"
	"time"
)

// A full buffer holds the scan back for workers that keep up, since parking
// costs a second read. For slower ones it must not, or a key further on would
// wait for the backlog before it.
const (
	// patience is how long workers have to free an eighth of the buffer.
	patience = 3 * time.Second
	// catchUpWithin is how long they have to bring the scan to the logs' ends.
	catchUpWithin = 30 * time.Second
)

// pause is the scan waiting for room in the buffer.
type pause struct {
	since, ended time.Time
	over         chan struct{} // nil while the scan runs
	overruled    bool          // the scan is to park what fills the buffer, once
	spell        spell
}

// spell is a run of pauses with less than patience between them.
type spell struct {
	since   time.Time
	mostLag int64
	tooSlow bool // stays set, since parking makes the scan look fast
}

func (p *pause) begin(now time.Time) {
	if p.over != nil {
		return
	}
	p.since, p.over = now, make(chan struct{})
	if now.Sub(p.ended) > patience {
		p.spell = spell{since: now}
	}
}

func (p *pause) end(now time.Time) {
	if p.over != nil {
		close(p.over)
		p.over, p.ended = nil, now
	}
}

// tooLong reports whether the workers have shown that they do not keep up. lag
// is the offsets left to scan, which must fall steadily enough to be gone in time.
func (p *pause) tooLong(now time.Time, working bool, lag int64) bool {
	if !working { // nobody is held up, and whoever comes gets the full time
		p.since, p.spell = now, spell{since: now}
		return false
	}
	s := &p.spell
	s.mostLag = max(s.mostLag, lag)
	if held := now.Sub(s.since); held > patience {
		s.tooSlow = s.tooSlow || float64(lag) > float64(s.mostLag)*(1-held.Seconds()/catchUpWithin.Seconds())
	}
	return s.tooSlow || now.Sub(p.since) > patience
}

// WaitRoom returns when a scan that found the buffer full should try again.
func (d *Dispatcher) WaitRoom(ctx context.Context) {
	d.mu.Lock()
	over := d.pause.over
	d.mu.Unlock()
	if over != nil {
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
}

func (d *Dispatcher) resumeScan(now time.Time) {
	switch {
	case d.pause.over == nil:
	case d.buffer.Spacious():
		d.pause.overruled = false
		d.pause.end(now)
	case d.pause.overruled, d.starving(now):
		d.pause.end(now)
	case d.slowWorkersHoldUpKeys(now):
		d.pause.overruled = true
		d.pause.end(now)
	}
}

func (d *Dispatcher) slowWorkersHoldUpKeys(now time.Time) bool {
	working := now.Sub(d.lastTake) < 2*patience || slices.ContainsFunc(d.streams, func(s *stream) bool { return d.running(s) > 0 })
	var lag int64
	for _, p := range d.partitions {
		lag += p.lag()
	}
	return d.pause.tooLong(now, working, lag) &&
		slices.ContainsFunc(d.partitions, func(p *Partition) bool { return p.lag() > 0 && !p.ledger.Crowded() })
}

// lag is the offsets that are left to scan.
func (p *Partition) lag() int64 {
	frontier, _ := p.ledger.Frontier()
	return max(min(p.end, p.stop)-frontier, 0)
}
