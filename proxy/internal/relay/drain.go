package relay

import (
	"context"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
)

// Drain stops or resumes the handing out of tasks to this pod's workers. Peers
// are served either way, from whatever partitions this member still has.
func (r *Relay) Drain(on bool) {
	if r.held.setDraining(on) {
		r.cfg.Log.Info("drain changed", "draining", on)
		wake.Signal(r.review)
	}
}

// Idle returns once this pod's workers hold no lease.
func (r *Relay) Idle(ctx context.Context) error { return r.held.waitIdle(ctx) }

// followDrain hands over the partitions of a draining member as soon as that
// costs no lease: at once where the relay can follow them, and else when the
// leases have ended.
func (r *Relay) followDrain() {
	handedOver := false
	for {
		var again <-chan time.Time
		leases, draining := r.held.count()
		switch {
		case draining == handedOver:
		case !draining || leases == 0 || !r.off() && r.routes.Load().canHandOver():
			handedOver = draining
			r.cfg.HandOver(handedOver)
		default:
			again = time.After(50 * time.Millisecond)
		}
		select {
		case <-r.review:
		case <-again:
		case <-r.life.Done():
			return
		}
	}
}
