package route

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/group"
	"github.com/keyfan/keyfan/proxy/internal/peer"
)

const (
	// helloEvery is how often a quiet link is tested, and helloTimeout how long
	// the peer has to answer.
	helloEvery   = 5 * time.Second
	helloTimeout = 3 * time.Second
	// cutAfter is how long a link must fail before it is reported. Members
	// learn of a new view at slightly different times, and refuse each other
	// meanwhile.
	cutAfter = 3 * time.Second
)

var (
	errOffHere  = errors.New("peers are off on this member")
	errOffThere = errors.New("peers are off on that member")
)

// Link is the way to one other member, for as long as views list it.
type Link struct {
	Member  group.Peer   // Draining is not kept up to date
	Client  *peer.Client // nil where peers are off on either side
	life    context.Context
	end     context.CancelFunc
	retest  chan struct{}
	greeted chan struct{}
	// failing is set from a failed test to the next good one, up the other way
	// round. Before the first test neither is.
	failing, up atomic.Bool
	cut         atomic.Pointer[error]
}

func (r *Router) newLink(member group.Peer) *Link {
	l := &Link{Member: member, retest: make(chan struct{}, 1), greeted: make(chan struct{})}
	l.life, l.end = context.WithCancel(r.life)
	switch {
	case r.cfg.Off:
		l.cut.Store(&errOffHere)
	case member.Address == "":
		l.cut.Store(&errOffThere)
	default:
		l.Client = peer.NewClient(r.cfg.Identity, member.Address, member.Fingerprint)
	}
	return l
}

// Life ends when the member leaves the view.
func (l *Link) Life() context.Context { return l.life }

// Greeted is closed once the member has answered a test.
func (l *Link) Greeted() <-chan struct{} { return l.greeted }

// Failing reports whether the last test failed.
func (l *Link) Failing() bool { return l.failing.Load() }

// Retest asks for a test at once, after a call failed.
func (l *Link) Retest() { wake.Signal(l.retest) }

// Cut is why nothing can be relayed, or nil until that is worth reporting.
func (l *Link) Cut() error {
	if reason := l.cut.Load(); reason != nil {
		return *reason
	}
	return nil
}

func (l *Link) close() {
	l.end()
	if l.Client != nil {
		l.Client.Close()
	}
}

// monitor tests a link until it is closed, and logs each change once.
func (r *Router) monitor(l *Link) {
	const effect = "each serves its own partitions, and a running task whose partition moves between them runs again"
	log := r.cfg.Log.With("peer", l.Member.Name)
	if l.Client == nil {
		log.Info("no relay to a member: "+effect, "reason", l.Cut())
		return
	}
	greet := sync.OnceFunc(func() { close(l.greeted) })
	var failedAt time.Time
	for l.life.Err() == nil {
		began := time.Now()
		ctx, cancel := context.WithTimeout(l.life, helloTimeout)
		err := l.Client.Hello(ctx)
		cancel()
		if !l.failing.Swap(err != nil) {
			failedAt = began
		}
		if l.up.Swap(err == nil) != (err == nil) {
			r.cfg.Changed()
		}
		if err != nil {
			failed := time.Since(failedAt)
			if failed >= cutAfter && l.life.Err() == nil && l.cut.Swap(&err) == nil {
				log.Warn("a peer is cut off: "+effect+"; check --peer-advertise and network policies", "error", err)
			}
			wake.After(l.life, min(20*time.Millisecond+failed/2, time.Second))
			continue
		}
		greet()
		if l.cut.Swap(nil) != nil {
			log.Info("a peer is reachable again")
		}
		select {
		case <-time.After(helloEvery):
		case <-l.retest:
		case <-l.life.Done():
		}
	}
}
