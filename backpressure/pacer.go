package backpressure

import (
	"math"
	"time"
)

// Read is what a fetch is for.
type Read int

// The kinds of read.
const (
	Scan    Read = iota // new records
	Catchup             // records of parked lanes, read again
	Pointer             // the one record that a redriven pointer names; it shares Catchup's half of the rate
	Spot                // a sample of a partition that is not scanned; it shares that half too

	kindsOfRead = iota
)

// Reply is what a fetch brought, summed over its partitions.
type Reply struct {
	Bytes    int // of records, cut-off batches included
	Whole    int // of whole batches
	Cut      int // the full size of the largest cut-off batch
	Throttle time.Duration
}

// How a broker with default settings enforces a quota: it adds a reply to the
// bytes of the last 10 to 12 seconds, and if they are over the quota it sends
// no records, only the time that the excess takes at that rate.
const (
	shortestWindow = 10 * time.Second
	usualWindow    = 11 * time.Second
	longestWindow  = 12 * time.Second
	// A throttle for request_percentage is never longer.
	maxRequestThrottle = time.Second
)

const (
	headroom = 0.98 // the share of a learned quota that is used
	yield    = 0.9  // what is kept of it when another client seems to want some

	// After probeAfter seconds at a learned rate, it grows by e^(probeGrowth·s²)
	// in s more (at 5 MB/s). An unchanged quota answers in about 10 s with a brief
	// throttle. At forgetAt times the rate, 46 s in, the quota is taken to be gone.
	probeAfter  = 18.0
	probeGrowth = 0.001
	forgetAt    = 8

	// Below minQuota bytes a second, or beyond longThrottle, the client is as
	// good as quarantined. A rate learned then would outlast the quarantine.
	minQuota     = 10_000
	longThrottle = 30 * time.Second

	fetchInterval   = 0.1 // seconds of quota in one fetch
	maxCredit       = 0.5 // seconds of unused quota that may be made up for
	maxSingleRate   = 100 // fetches a second, when each is for one batch
	batchesPerFetch = 16  // otherwise at least so many, so that a cut-off one costs little
	maxStrikes      = 3   // each doubles fetchInterval
	oneBatch        = 1   // a size that yields exactly one whole batch

	scanIdleAfter = 2 * time.Second // a scan that has not been back for so long is waiting for room
)

// Pacer times and sizes the fetches to one broker, so that they stay just under
// a quota that it learns from the broker's throttles. It has no clock and no
// lock. Each kind of Read has at most one fetch in flight.
type Pacer struct {
	limit float64 // bytes a second; 0 for none

	quota     float64 // bytes a second; 0 while none is known
	learnedAt time.Time
	pressed   float64 // seconds' worth read since then while the quota was what held reads back
	strikes   int     // throttles that suggest a limit on requests; fetches get larger with each
	ceiling   int     // if not 0, bounds a fetch while no quota is known
	batch     float64 // the usual size of a batch; 0 while unknown

	window    window
	shared    account // all reads, at the whole rate
	catchup   account // catch-up reads, at half of it
	scanUntil time.Time
	reads     [kindsOfRead]read
	refusal   refusal
}

// read is the state of one kind of Read.
type read struct {
	asked     int  // the size last planned
	waited    bool // that fetch was delayed
	refused   bool // the last fetch was
	notBefore time.Time
	got       int // the bytes of the last reply that was not refused
}

// NewPacer returns a pacer that never exceeds limit bytes a second, unless that is 0.
func NewPacer(limit float64) *Pacer { return &Pacer{limit: limit} }

// Rate returns the bytes a second that reads are held to, or 0 if they are not.
func (p *Pacer) Rate() float64 {
	learned := p.quota * headroom * p.probe()
	if learned == 0 || p.limit > 0 && p.limit < learned {
		return p.limit
	}
	return learned
}

// probe returns how far the rate has grown. A lower one grows sooner and faster,
// which evens out the shares of pods that read under one quota.
func (p *Pacer) probe() float64 {
	if p.quota == 0 {
		return 1
	}
	scale := min(max(p.quota/5e6, 1.0/32), 4)
	s := max(p.pressed-probeAfter-3*math.Log2(scale), 0)
	return math.Exp(probeGrowth * s * s / math.Sqrt(scale))
}

// Plan returns how long to wait before a fetch, and its size in bytes, from 1
// to most. After waiting, call Plan again. The size is for the request as a
// whole; a broker always sends the first batch whole.
func (p *Pacer) Plan(now time.Time, r Read, most int) (wait time.Duration, size int) {
	state, rate := &p.reads[r], p.Rate()
	size = most
	if rate > 0 {
		p.accrue(now)
		balance := p.shared.balance
		switch {
		case r != Scan && now.Before(p.scanUntil):
			// The scan pays for these reads too, and so gets what they leave.
			balance, rate = p.catchup.balance, rate/2
		case r == Scan && state.got == 0:
			// Looking for new records costs nothing, and must not queue behind catch-up reads.
			balance = max(balance, 0)
		}
		if balance < 0 {
			wait = time.Duration(math.Ceil(-balance/rate*1000)) * time.Millisecond
			state.waited = true
		}
		size = int(min(p.size(rate, max(balance, 0)), float64(most)))
	}
	wait = max(wait, state.notBefore.Sub(now))
	if p.ceiling > 0 {
		size = min(size, p.ceiling)
	}
	if r == Scan && state.got > 0 {
		p.scanUntil = now.Add(wait + scanIdleAfter)
	}
	state.asked = max(size, oneBatch)
	return wait, state.asked
}

// size chooses a fetch's size so that little of it goes to a cut-off batch,
// which counts against the quota and has to be fetched again.
func (p *Pacer) size(rate, credit float64) float64 {
	step := rate * fetchInterval * float64(int(1)<<p.strikes)
	switch {
	case p.batch == 0:
		return step + credit
	case p.strikes > 0:
	case rate/p.batch > maxSingleRate:
		step = max(step, batchesPerFetch*p.batch)
	case credit < 4*p.batch: // with more, single batches are not keeping up
		return oneBatch
	}
	batches := math.Floor((step + credit) / p.batch)
	if batches < 2 {
		return oneBatch
	}
	return (batches + 0.125) * p.batch // a little over, or the last would be cut off half the time
}

// Observe takes the reply to the fetch last planned for r. The caller waits
// out its Throttle.
func (p *Pacer) Observe(now time.Time, r Read, reply Reply) {
	p.accrue(now)
	state := &p.reads[r]
	if reply.Throttle > 0 && reply.Bytes == 0 {
		p.refused(now, r, reply.Throttle)
		return
	}
	if reply.Throttle > 0 {
		p.strikes = min(p.strikes+1, maxStrikes) // with records, it cannot be about bytes
	}

	p.window.add(now, reply.Bytes)
	p.refusal.end(r, reply)
	p.measureBatch(state.asked, reply)
	if rate := p.Rate(); rate > 0 {
		p.shared.balance -= float64(reply.Bytes)
		if r != Scan && now.Before(p.scanUntil) {
			p.catchup.balance -= float64(reply.Bytes)
		}
		if p.quota > 0 && rate != p.limit && (state.waited || reply.Bytes >= state.asked && state.asked > oneBatch) {
			p.pressed += float64(reply.Bytes) / rate
		}
	}
	if p.probe() >= forgetAt {
		p.forget()
	}
	if p.ceiling > 0 {
		p.ceiling = max(p.ceiling, 2*reply.Bytes)
	}
	if r == Scan && reply.Bytes == 0 {
		p.scanUntil = now
	}
	state.got, state.waited, state.refused = reply.Bytes, false, false
}

func (p *Pacer) measureBatch(asked int, reply Reply) {
	size := reply.Cut
	if size == 0 && reply.Whole > asked {
		size = reply.Whole // only a first batch exceeds the size asked for
	}
	switch {
	case size == 0:
	case p.batch == 0:
		p.batch = float64(size)
	default:
		p.batch += (float64(size) - p.batch) / 8
	}
}

// refused learns from a reply that had a throttle in place of records.
func (p *Pacer) refused(now time.Time, r Read, throttle time.Duration) {
	state := &p.reads[r]
	bytes, length := p.window.total(now)
	p.refusal.note(now, r, bytes, state.asked, throttle)
	// A throttle earns no credit: a larger fetch after it would be refused too.
	resume := now.Add(min(throttle, longThrottle))
	p.shared.suspend(resume)
	p.catchup.suspend(resume)
	// A short throttle may be for request_percentage, which looks the same. Then
	// a refused fetch counts too, and asking again at once would never get under it.
	short := throttle <= maxRequestThrottle
	if short && state.refused {
		state.notBefore = resume.Add(throttle)
	}
	state.refused = true

	if p.quota == 0 && bytes > 0 {
		// The refused reply counted too, and unpaced ones are large enough to matter.
		bytes += float64(min(state.got, state.asked))
	}
	quota := bytes / (length + throttle).Seconds()
	behind := state.waited || state.got >= state.asked/2 || float64(state.got) > 2*quota*maxRequestThrottle.Seconds()
	switch {
	case bytes == 0 || throttle > longThrottle:
		p.restart()
	case short && !behind:
		// Reads keep up, so the bytes read say nothing about a quota.
	case p.quota > 0 && now.Sub(p.learnedAt) < longestWindow:
		// The window still holds what caused the last throttle.
	case short && quota < 0.9*p.quota && p.strikes < maxStrikes:
		// Well under the rate that passed before: try fewer, larger fetches first.
		p.strikes++
		p.learnedAt, p.pressed = now, 0
	case quota < minQuota:
		p.restart()
	default:
		if headroom*p.probe() > 1 {
			p.strikes = max(p.strikes-1, 0)
		} else if short && p.quota > 0 && p.strikes == 0 {
			quota *= yield // throttled without probing
		}
		p.quota, p.learnedAt, p.pressed, p.ceiling = quota, now, 0, 0
	}
}

// restart drops the learned rate and feels its way up from the smallest fetch.
func (p *Pacer) restart() {
	p.forget()
	p.ceiling = oneBatch
}

func (p *Pacer) forget() {
	p.quota, p.pressed, p.strikes = 0, 0, 0
	if p.limit == 0 {
		p.shared.balance, p.catchup.balance = 0, 0
	}
}

func (p *Pacer) accrue(now time.Time) {
	rate := p.Rate()
	p.shared.accrue(now, rate)
	p.catchup.accrue(now, rate/2)
}
