// Package route keeps a tested way to each other member of the group.
package route

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/keyfan/keyfan/proxy/internal/group"
	"github.com/keyfan/keyfan/proxy/internal/peer"
)

// Config sets up a Router.
type Config struct {
	Identity               peer.Identity
	Topic, DeadLetterTopic string
	// Off means that this member calls no peer.
	Off bool
	// Changed is called after a new view, and when a link goes up or down.
	Changed func()
	Log     *slog.Logger
}

// Router holds the table of the latest view. It is safe for concurrent use.
type Router struct {
	cfg   Config
	table atomic.Pointer[Table]

	life     context.Context
	end      context.CancelFunc
	mu       sync.Mutex // orders SetView and Close
	monitors sync.WaitGroup
}

// New returns a router that knows no member.
func New(cfg Config) *Router {
	r := &Router{cfg: cfg}
	r.table.Store(&Table{cfg: &r.cfg, replaced: make(chan struct{})})
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Table returns the current table.
func (r *Router) Table() *Table { return r.table.Load() }

// SetView replaces the table. Calls to a member that is no longer listed end.
func (r *Router) SetView(view group.View) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return
	}
	old := r.Table()
	next, added, dropped := r.arrange(view, old)
	r.table.Store(next)
	close(old.replaced)
	for _, l := range dropped {
		l.close()
	}
	for _, l := range added {
		r.monitors.Go(func() { r.monitor(l) })
	}
	r.cfg.Changed()
}

// Close ends every link.
func (r *Router) Close() {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	for _, l := range r.Table().Links {
		l.close()
	}
	r.monitors.Wait()
}
