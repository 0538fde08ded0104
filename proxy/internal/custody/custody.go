// Package custody looks after the partitions that the group gives this member:
// it opens each from its checkpoint, follows its leader, commits it, writes its
// dead letters, and hands it back.
package custody

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/dispatch"
	"github.com/keyfan/keyfan/proxy/internal/group"
	"github.com/keyfan/keyfan/proxy/internal/reader"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
)

// Config sets up a Keeper.
type Config struct {
	Client                        *wire.Client
	Producer                      *wire.Client // for dead letters alone
	Group, Topic, DeadLetterTopic string
	Patterns                      uint32 // the filter's fingerprint
	Start                         Start
	Until                         Until

	Dispatcher *dispatch.Dispatcher
	Reader     *reader.Reader
	Commit     func(context.Context, []wire.Commit) []error // group.Member's
	Changed    func(group.View)
	// Stale receives when a topic should be looked up again.
	Stale   chan struct{}
	Trouble *trouble.Board
	Log     *slog.Logger
}

// Keeper is a group.Handler.
type Keeper struct {
	cfg      Config
	finished chan struct{} // closed when a replay is done

	commitFailures, deadLetterFailures atomic.Int64

	// committing is held from a snapshot to the end of its commit, so that
	// commits never overtake each other. It guards metadataLimit.
	committing    chan struct{}
	metadataLimit int
	burying       chan struct{} // held while dead letters are written

	loadingOverrides sync.Mutex // keeps an older reading from replacing a newer

	// These belong to the goroutine that follows the topics.
	topicIDs map[string][16]byte
	stops    map[string]map[int32]int64
	endsAt   time.Time

	mu         sync.Mutex
	held       map[group.Partition]*holding
	isFinished bool
	// tenure ends when the member is expelled, and with it any commit under way.
	tenure    context.Context
	endTenure context.CancelFunc
}

// holding is one unbroken ownership of a partition.
type holding struct {
	group.Partition
	open *dispatch.Partition // nil until its checkpoint has been read
}

// New returns a keeper that holds nothing.
func New(cfg Config) *Keeper {
	k := &Keeper{
		cfg: cfg, finished: make(chan struct{}), held: map[group.Partition]*holding{},
		committing: make(chan struct{}, 1), burying: make(chan struct{}, 1), metadataLimit: usualMetadataLimit,
		topicIDs: map[string][16]byte{}, stops: map[string]map[int32]int64{},
	}
	k.tenure, k.endTenure = context.WithCancel(context.Background())
	return k
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { k.follow(ctx) })
	loops.Go(func() { k.commitLoop(ctx) })
	loops.Go(func() { k.pollOverrides(ctx) })
	if k.cfg.DeadLetterTopic != "" {
		loops.Go(func() { k.buryLoop(ctx) })
	}
	loops.Wait()
}

// Describe adds the keeper's counters to a status.
func (k *Keeper) Describe(m *status.Member) {
	m.CommitFailures, m.DeadLetterFailures = k.commitFailures.Load(), k.deadLetterFailures.Load()
}

// Assigned has the partitions opened soon.
func (k *Keeper) Assigned(parts []group.Partition) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range parts {
		k.held[p] = &holding{Partition: p}
	}
	k.lookUp()
}

func (k *Keeper) lookUp() {
	select {
	case k.cfg.Stale <- struct{}{}:
	default:
	}
}

// Revoke commits the partitions as they stand, and lets go of them.
func (k *Keeper) Revoke(ctx context.Context, parts []group.Partition) {
	leaving := k.release(parts)
	if len(leaving) == 0 {
		return
	}
	// A dead letter that is being written would be written again by the next owner.
	wait, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if acquire(wait, k.burying) {
		<-k.burying
	}
	if err := k.commit(ctx); err != nil {
		k.cfg.Log.Error("the last commit before a handover failed, so tasks finished since the one before will run again", "error", err)
	}
	k.close(leaving)
}

// Lost drops everything, without a commit.
func (k *Keeper) Lost() {
	k.mu.Lock()
	var parts []group.Partition
	for p := range k.held {
		parts = append(parts, p)
	}
	k.mu.Unlock()
	k.close(k.release(parts))

	k.mu.Lock()
	defer k.mu.Unlock()
	k.endTenure()
	k.tenure, k.endTenure = context.WithCancel(context.Background())
}

// Changed passes the group's view on.
func (k *Keeper) Changed(view group.View) {
	k.cfg.Changed(view)
}

// release ends the holdings, and returns those that were open, frozen.
func (k *Keeper) release(parts []group.Partition) (open []*dispatch.Partition) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range parts {
		if h := k.held[p]; h != nil && h.open != nil {
			h.open.Freeze()
			open = append(open, h.open)
		}
		delete(k.held, p)
	}
	return open
}

func (k *Keeper) close(parts []*dispatch.Partition) {
	for _, p := range parts {
		k.cfg.Reader.Drop(p)
		p.Close()
	}
}

func acquire(ctx context.Context, lock chan<- struct{}) bool {
	select {
	case lock <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
