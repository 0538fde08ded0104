// Package reader feeds the owned partitions with their records from Kafka. Each
// broker has one loop that scans new records and one that catches up on parked
// ones, under one pacer.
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
	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/feed"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
)

// Config sets up a Reader.
type Config struct {
	Fetcher Fetcher
	Control Control
	// Resolve reads the record that a redriven pointer names, as deadletter.Resolve does.
	Resolve func(context.Context, deadletter.Letter) (deadletter.Letter, error)
	// WaitRoom returns when a scan that was answered feed.Full should try again.
	WaitRoom  func(context.Context)
	Group     string
	Filter    *filter.Filter
	FetchRate int64 // bytes a second from each broker; 0 for no limit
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

	scanned, scanBytes, catchUpBytes atomic.Int64

	mu      sync.Mutex
	parts   map[feed.Source]*part
	brokers map[int32]*broker
}

// unverified is no leader epoch, not even the -1 of a broker that has none.
const unverified = -2

// part is a partition, and how reading it goes.
type part struct {
	feed.Source
	tasks    Partition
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
		cfg: cfg, ctx: ctx, parts: map[feed.Source]*part{}, brokers: map[int32]*broker{},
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

// Route starts to read a partition, or follows it to a new leader. A source
// keeps its first p until Drop.
func (r *Reader) Route(src feed.Source, p Partition, route wire.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.parts[src]
	if known == nil {
		known = &part{Source: src, tasks: p, activity: fmt.Sprintf("reading %s/%d", src.Topic, src.Index), verified: unverified, yield: 4}
		r.parts[src] = known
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
		r.loops.Go(func() { b.catchUpLoop(r.ctx) })
	}
	known.tasks.NotifyCatchUp(b.catchUpWanted)
	wake.Signal(b.changed)
}

// Drop stops reading a partition.
func (r *Reader) Drop(src feed.Source) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.parts[src]; known != nil {
		r.cfg.Trouble.Forget(known.activity)
		delete(r.parts, src)
	}
}

// Throttled counts a broker's throttle, as far as it is waited out.
func (r *Reader) Throttled(id int32, d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broker(id).throttled.Add(int64(min(d, longestWait)))
}

// Stats is what has been read since the start.
type Stats struct {
	RecordsScanned, ScanBytes, CatchUpBytes int64
	Brokers                                 []status.Broker // by id; never nil
}

// Stats returns the figures of reading.
func (r *Reader) Stats() Stats {
	s := Stats{RecordsScanned: r.scanned.Load(), ScanBytes: r.scanBytes.Load(), CatchUpBytes: r.catchUpBytes.Load(), Brokers: []status.Broker{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(r.brokers)) {
		s.Brokers = append(s.Brokers, r.brokers[id].stats())
	}
	return s
}
