// Package reader fetches the owned partitions and feeds their records to the
// dispatcher. Each broker has one loop that scans new records and one that
// catches up on parked ones, under one pacer.
package reader

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyfan/keyfan/filter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/dispatch"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
)

// Config sets up a Reader.
type Config struct {
	// Fetcher is for fetches alone, since a throttle mutes its connections.
	// Control asks about offsets.
	Fetcher, Control *wire.Client
	Group            string
	Filter           *filter.Filter
	Dispatcher       *dispatch.Dispatcher
	FetchRate        int64 // bytes a second from each broker; 0 for no limit
	// Stale is signalled when a topic should be looked up again.
	Stale   chan<- struct{}
	Sample  *Sample
	Trouble *trouble.Board
}

// Reader is safe for concurrent use.
type Reader struct {
	cfg      Config
	ctx      context.Context
	loops    sync.WaitGroup
	scanners chan *batch.Scanner

	scanned, scanBytes, catchupBytes atomic.Int64

	mu      sync.Mutex
	parts   map[*dispatch.Partition]*part
	brokers map[int32]*broker
}

// part is a partition, and how reading it goes.
type part struct {
	*dispatch.Partition
	activity string // its name on the trouble board

	// These are guarded by Reader.mu.
	route        wire.Partition
	verified     int32        // the leader epoch in which the log was last found to hold what was scanned
	retryAt      [2]time.Time // by backpressure.Read
	failingSince [2]time.Time
	yield        float64 // bytes of memory that a catch-up read fills for each byte fetched
}

// New returns a reader that works until ctx ends.
func New(ctx context.Context, cfg Config) *Reader {
	r := &Reader{
		cfg: cfg, ctx: ctx, parts: map[*dispatch.Partition]*part{}, brokers: map[int32]*broker{},
		scanners: make(chan *batch.Scanner, min(runtime.GOMAXPROCS(0), 4)),
	}
	for range cap(r.scanners) {
		r.scanners <- new(batch.Scanner)
	}
	return r
}

// Wait returns once the context has ended and all reads with it.
func (r *Reader) Wait() {
	<-r.ctx.Done()
	r.loops.Wait()
}

// Route starts to read a partition, or follows it to a new leader.
func (r *Reader) Route(p *dispatch.Partition, route wire.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.parts[p]
	if known == nil {
		known = &part{Partition: p, activity: fmt.Sprintf("reading %s/%d", p.Topic, p.Index), verified: -2, yield: 4}
		r.parts[p] = known
	} else if route == known.route || route.Epoch < known.route.Epoch {
		return // brokers learn of a move at different times
	}
	known.route, known.retryAt = route, [2]time.Time{}
	if route.Leader < 0 {
		return
	}
	b := r.broker(route.Leader)
	if !b.started && r.ctx.Err() == nil {
		b.started = true
		r.loops.Go(func() { b.scanLoop(r.ctx) })
		r.loops.Go(func() { b.catchupLoop(r.ctx) })
	}
	p.NotifyCatchUp(b.thirst)
	wake.Signal(b.changed)
}

// Drop stops reading a partition.
func (r *Reader) Drop(p *dispatch.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.parts[p]; known != nil {
		r.cfg.Trouble.Forget(known.activity)
		delete(r.parts, p)
	}
}

// Throttled counts a broker's throttle, as far as it is waited out.
func (r *Reader) Throttled(id int32, d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broker(id).throttled.Add(int64(min(d, longestWait)))
}

// Describe adds the figures of reading to a status.
func (r *Reader) Describe(m *status.Member) {
	m.RecordsScanned, m.ScanBytes, m.CatchupBytes = r.scanned.Load(), r.scanBytes.Load(), r.catchupBytes.Load()
	m.Brokers = []status.Broker{}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(r.brokers)) {
		m.Brokers = append(m.Brokers, r.brokers[id].describe())
	}
}
