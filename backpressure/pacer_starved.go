package backpressure

import (
	"math"
	"time"
)

// Starved reports whether the broker keeps refusing even a single batch, as it
// does with one that is larger than ten seconds of quota. needed is roughly the
// consumer_byte_rate that would let it through. A refusal does not state the
// batch's size, so needed may be 0 for unknown; Shortfall is always known.
func (p *Pacer) Starved() (needed float64, ok bool) {
	f := &p.refusal
	if f.throttle == 0 {
		return 0, false
	}
	size := float64(f.cut)
	if apart := f.firstThrottle - f.throttle; size == 0 && apart > shortestWindow/2 {
		// The first refusal was for the same batch on top of firstBytes.
		size = f.firstBytes / apart.Seconds() * (usualWindow + f.throttle).Seconds()
	}
	return math.Ceil(size / shortestWindow.Seconds()), true
}

// Shortfall returns, while Starved, how many times its present quota the client
// needs, and otherwise 0.
func (p *Pacer) Shortfall() float64 {
	if p.refusal.throttle == 0 {
		return 0
	}
	return (usualWindow + p.refusal.throttle).Seconds() / shortestWindow.Seconds()
}

// refusal follows a run of refused fetches.
type refusal struct {
	cut           int // Reply.Cut of the last records before the run
	firstBytes    float64
	firstThrottle time.Duration          // 0 outside a run
	since         [kindsOfRead]time.Time // when each read was first refused one batch, with nothing in the window
	read          Read
	throttle      time.Duration // of the starved read; 0 if none is
}

func (f *refusal) note(now time.Time, r Read, windowBytes float64, asked int, throttle time.Duration) {
	if f.firstThrottle == 0 {
		f.firstBytes, f.firstThrottle = windowBytes, throttle
	}
	switch {
	case windowBytes > 0 || asked > oneBatch:
	case f.since[r].IsZero():
		f.since[r] = now
	case now.Sub(f.since[r]) > longestWindow && throttle > maxRequestThrottle:
		f.read, f.throttle = r, throttle
	}
}

func (f *refusal) end(r Read, reply Reply) {
	f.since[r] = time.Time{}
	if reply.Bytes > 0 {
		*f = refusal{cut: reply.Cut}
	} else if r == f.read {
		f.throttle = 0
	}
}
