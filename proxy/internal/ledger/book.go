package ledger

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/collection"
)

// Policy is how the tasks of a stream are run.
type Policy struct {
	Lease, MaxRun       time.Duration // MaxRun 0 is no limit
	Backoff, MaxBackoff time.Duration
	Concurrency         int // per lane; 0 is no limit
	MaxAttempts         int // 0 retries for ever
}

// Config is the settings of all ledgers of a sidecar.
type Config struct {
	Streams     []Policy
	Patterns    uint32 // the filter's fingerprint
	DeadLetters bool   // whether there is a dead-letter topic
	Rand        *rand.Rand
}

// Book is what the ledgers of a sidecar share.
type Book struct {
	Streams []Totals
	Usage   Usage // of all streams
	Indexed bool  // LanesOf works
	// LanesAhead counts those of all ledgers; see Stream.Seek.
	LanesAhead int

	cfg          Config
	store        *block.Store
	touched      collection.Ring[*Ledger] // those that have effects
	lanes, tasks sync.Pool
}

// Totals is one stream on all partitions.
type Totals struct {
	Policy
	Index    int
	Outcomes status.Outcomes
	Usage    Usage
	Running  int64 // leased tasks
	// Constrained counts the lanes in which a task waits only because their concurrency is in use.
	Constrained int

	byHash collection.Map[uint64, collection.Ring[*Lane]] // a key's lanes, on any partition
}

// Usage counts what ledgers hold besides records.
type Usage struct {
	Lanes, Tasks int64 // Tasks are the open ones
	Text         int64 // bytes of keys and reasons
}

// NewBook returns a book without ledgers. Their records go into store.
func NewBook(cfg Config, store *block.Store) *Book {
	b := &Book{cfg: cfg, store: store}
	b.lanes.New = func() any { return &Lane{Key: []byte{}} }
	b.tasks.New = func() any { return new(Task) }
	for i, policy := range cfg.Streams {
		b.Streams = append(b.Streams, Totals{Policy: policy, Index: i})
	}
	return b
}

func (s *Stream) use(lanes, tasks, text int) {
	for _, u := range [...]*Usage{&s.Usage, &s.Ledger.book.Usage} {
		u.Lanes += int64(lanes)
		u.Tasks += int64(tasks)
		u.Text += int64(text)
	}
}

// IndexKeys makes LanesOf work from now on. It costs each new lane a little, so
// it waits for the first pull that names a key. open is all the book's ledgers.
func (b *Book) IndexKeys(open []*Ledger) {
	b.Indexed = true
	for _, l := range open {
		for _, s := range l.Streams {
			for n := range s.lanes.Values {
				n.index(true)
			}
		}
	}
}

// LanesOf returns the lanes of a key on all partitions, the least recently served first.
func (t *Totals) LanesOf(hash uint64) collection.Ring[*Lane] { return t.byHash.Get(hash) }

func (n *Lane) index(in bool) {
	if s := n.Stream; s.Ledger.book.Indexed {
		lanes := s.byHash.Get(n.Hash)
		if lanes.Set(&n.sameHash, in); lanes.Len() > 0 {
			s.byHash.Put(n.Hash, lanes)
		} else {
			s.byHash.Delete(n.Hash)
		}
	}
}
