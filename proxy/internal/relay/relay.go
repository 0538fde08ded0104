// Package relay makes a group look like one sidecar. It takes tasks from every
// owner, and carries each word about a lease to whoever owns its partition now.
// It keeps no state that a restart would miss.
package relay

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/group"
	"github.com/keyfan/keyfan/proxy/internal/peer"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// Config sets up a Relay.
type Config struct {
	Local                         work.Local
	Group, Topic, DeadLetterTopic string
	// Name is this pod's, which owners record as the holder of its leases.
	Name string
	// Brokers choose the address of the peer port where PeerListen names no host.
	Brokers []string
	// PeerListen is "auto", "off" or HOST:PORT.
	PeerListen string
	// PeerAdvertise is HOST or HOST:PORT, where peers must dial another address.
	PeerAdvertise  string
	SessionTimeout time.Duration
	// HandOver tells the group whether this member gives up its partitions.
	HandOver func(bool)
	Log      *slog.Logger
}

// Relay is the work.Sidecar of one pod.
type Relay struct {
	cfg      Config
	identity peer.Identity
	port     port
	routes   atomic.Pointer[routes]
	held     *held
	scouts   scouts
	// review wakes the goroutine that decides when to hand over.
	review chan struct{}

	life context.Context
	end  context.CancelFunc
	// viewMu orders SetView and Close.
	viewMu sync.Mutex
	loops  sync.WaitGroup
}

var _ work.Sidecar = (*Relay)(nil)

// New binds the peer port, unless its address is "auto": Peer does that.
func New(cfg Config) (*Relay, error) {
	if cfg.Log == nil {
		cfg.Log = slog.Default()
	}
	identity, err := peer.NewIdentity()
	if err != nil {
		return nil, err
	}
	r := &Relay{cfg: cfg, identity: identity, held: newHeld(), review: make(chan struct{}, 1)}
	r.routes.Store(&routes{replaced: make(chan struct{})})
	r.life, r.end = context.WithCancel(context.Background())
	if !r.off() && !r.auto() {
		if err := r.bind(cfg.PeerListen); err != nil {
			r.end()
			return nil, err
		}
	}
	r.loops.Go(r.followDrain)
	return r, nil
}

// SetView replaces the list of members and owners. Calls to a member that is no
// longer listed end, and its certificate is refused from now on.
func (r *Relay) SetView(view group.View) {
	r.viewMu.Lock()
	defer r.viewMu.Unlock()
	if r.life.Err() != nil {
		return
	}
	old := r.routes.Load()
	next, added, dropped := r.route(view, old)
	r.routes.Store(next)
	close(old.replaced)
	for _, l := range dropped {
		l.close()
	}
	for _, l := range added {
		r.loops.Go(func() { r.monitor(l) })
	}
	wake.Signal(r.review)
}

// Close ends waiting calls and closes the peer port.
func (r *Relay) Close() {
	r.viewMu.Lock()
	r.end()
	r.viewMu.Unlock()
	for _, l := range r.routes.Load().links {
		l.close()
	}
	r.port.close()
	r.loops.Wait()
}
