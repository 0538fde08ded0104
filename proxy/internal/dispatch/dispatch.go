// Package dispatch is the one owner of a sidecar's ledgers. It puts them behind
// a lock, gives them the time, hands their tasks to pulls in turn and within
// the limits, and wakes whoever waits for work, for room or for a commit. It
// does no I/O.
package dispatch

import (
	"container/list"
	"context"
	crand "crypto/rand"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyfan/keyfan/backpressure"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// Stream is a stream's settings.
type Stream struct {
	Name string
	ledger.Policy
	Rate, KeyRate float64 // a second; 0 is no limit
	MaxInFlight   int     // 0 is no limit
}

// Config sets up a Dispatcher.
type Config struct {
	Group       string
	Streams     []Stream
	Patterns    uint32 // the filter's fingerprint
	Buffer      int64
	DeadLetters bool
	Log         *slog.Logger
}

// Dispatcher is a work.Local. It is safe for concurrent use.
type Dispatcher struct {
	cfg     Config
	started time.Time
	// freshFor is how long after started the group counts this member as the owner.
	freshFor atomic.Int64

	// Each of these holds one signal that there is something to do.
	retime, commitNow, dead chan struct{}

	mu         sync.Mutex
	buffer     *ledger.Buffer
	streams    []*stream
	streamTurn int
	partitions []*Partition
	bySlot     map[slot]*Partition
	watchers   list.List // of *watcher, the longest unwoken first
	nextTick   time.Time
	lastTake   time.Time
	pause      pause
	committed  chan struct{} // closed and replaced after each commit, and when a partition closes

	overrides []*override
	keyRates  backpressure.KeyRates[rateKey]
	losses    ledger.Losses
}

type stream struct {
	Stream
	index int
	limit backpressure.Limit
	last  *Partition // the one that it last took from

	// Scratch space of a Take or a survey.
	sources []*Partition
	allowed int
	taken   int

	idleSince, idleLogged time.Time
}

// New returns a dispatcher without partitions.
func New(cfg Config) *Dispatcher {
	d := &Dispatcher{
		cfg: cfg, started: time.Now(), bySlot: map[slot]*Partition{}, committed: make(chan struct{}),
		retime: make(chan struct{}, 1), commitNow: make(chan struct{}, 1), dead: make(chan struct{}, 1),
		keyRates: backpressure.NewKeyRates[rateKey](ratedKeys),
	}
	var policies []ledger.Policy
	for i, s := range cfg.Streams {
		policies = append(policies, s.Policy)
		d.streams = append(d.streams, &stream{Stream: s, index: i, limit: backpressure.NewLimit(s.Rate, s.MaxInFlight)})
	}
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // never fails
	d.buffer = ledger.NewBuffer(ledger.Config{
		Streams: policies, Patterns: cfg.Patterns, Limit: cfg.Buffer, DeadLetters: cfg.DeadLetters,
		Rand: rand.New(rand.NewChaCha8(seed)),
	})
	return d
}

// SetBuffer changes how many bytes tasks may take.
func (d *Dispatcher) SetBuffer(bytes int64) {
	now := d.lock()
	defer d.unlock(now)
	d.buffer.SetLimit(bytes)
}

// SetFreshUntil says until when (exclusive) the group counts this member as the
// owner of its partitions. Before the first call, and past that time, nothing is
// leased or settled; the zero time ends that at once. t must derive from
// time.Now, so that it is compared by the monotonic clock. It takes no lock, so
// a busy dispatcher cannot delay the group's heartbeats.
func (d *Dispatcher) SetFreshUntil(t time.Time) { d.freshFor.Store(int64(t.Sub(d.started))) }

func (d *Dispatcher) fresh(now time.Time) bool {
	return now.Sub(d.started) < time.Duration(d.freshFor.Load())
}

// now is the time by a clock that does not jump when the system's is set.
func (d *Dispatcher) now() time.Time { return d.started.Add(time.Since(d.started)) }

// lock returns the time.
func (d *Dispatcher) lock() time.Time {
	d.mu.Lock()
	return d.now()
}

// unlock first tells everybody who waits what the changes mean for them.
func (d *Dispatcher) unlock(now time.Time) {
	d.wakeWatcher(now)
	d.resumeScan(now)
	for _, p := range d.partitions {
		p.announce()
	}
	d.mu.Unlock()
}

// tickBy makes sure of a tick at t or earlier; the zero time asks for nothing.
func (d *Dispatcher) tickBy(t time.Time) {
	if !t.IsZero() && t.Before(d.nextTick) {
		d.nextTick = t
		wake.Signal(d.retime)
	}
}

// Run ends leases, backoffs and overrides when they are due, until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			d.tick()
		case <-d.retime: // no tick: one that asks for an earlier one would never rest
		}
		d.mu.Lock()
		timer.Reset(d.nextTick.Sub(d.now()))
		d.mu.Unlock()
	}
}

// tickEvery bounds the delay of what has no timer of its own, such as being in
// touch with the group again.
const tickEvery = 500 * time.Millisecond

func (d *Dispatcher) tick() {
	now := d.lock()
	defer d.unlock(now)
	d.nextTick = now.Add(tickEvery)
	d.expireOverrides(now)
	for _, p := range d.partitions {
		if p.frozen {
			continue
		}
		if due := p.ledger.Tick(now); !due.IsZero() && due.Before(d.nextTick) {
			d.nextTick = due
		}
	}
	d.explainIdleWorkers(now)
}
