package relay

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

// link is the way to one other member, for as long as views list it.
type link struct {
	member group.Peer   // Draining is not kept up to date
	client *peer.Client // nil where peers are off on either side
	life   context.Context
	end    context.CancelFunc
	// doubt asks for a test at once, after a call failed.
	doubt chan struct{}
	// greeted is closed at the first good test.
	greeted chan struct{}
	// failing is set from a failed test to the next good one, up the other way
	// round. Before the first test neither is.
	failing, up atomic.Bool
	// cut is why nothing can be relayed, once that is worth reporting.
	cut atomic.Pointer[error]
}

func (r *Relay) newLink(member group.Peer) *link {
	l := &link{member: member, doubt: make(chan struct{}, 1), greeted: make(chan struct{})}
	l.life, l.end = context.WithCancel(r.life)
	switch {
	case r.off():
		l.cut.Store(&errOffHere)
	case member.Address == "":
		l.cut.Store(&errOffThere)
	default:
		l.client = peer.NewClient(r.identity, member.Address, member.Fingerprint)
	}
	return l
}

func (l *link) close() {
	l.end()
	if l.client != nil {
		l.client.Close()
	}
}

// monitor tests a link until it is closed, and logs each change once.
func (r *Relay) monitor(l *link) {
	const effect = "each serves its own partitions, and a running task whose partition moves between them runs again"
	log := r.cfg.Log.With("peer", l.member.Name)
	if l.client == nil {
		log.Info("no relay to a member: "+effect, "reason", *l.cut.Load())
		return
	}
	greet := sync.OnceFunc(func() { close(l.greeted) })
	var failedAt time.Time
	for l.life.Err() == nil {
		began := time.Now()
		ctx, cancel := context.WithTimeout(l.life, helloTimeout)
		err := l.client.Hello(ctx)
		cancel()
		if !l.failing.Swap(err != nil) {
			failedAt = began
		}
		if l.up.Swap(err == nil) != (err == nil) {
			wake.Signal(r.review)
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
		case <-l.doubt:
		case <-l.life.Done():
		}
	}
}
