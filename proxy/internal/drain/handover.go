package drain

import (
	"context"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
)

// HandOver calls set(true) as soon as a draining member can give up its
// partitions at the cost of no lease, and set(false) when the drain is undone.
// That is at once where leasesFollow reports that workers can reach any new
// owner, and else when their leases have ended. It returns when ctx ends.
func (t *Tracker) HandOver(ctx context.Context, leasesFollow func() bool, set func(bool)) {
	handedOver := false
	for {
		var again <-chan time.Time
		leases, draining := t.Count()
		switch {
		case draining == handedOver:
		case !draining || leases == 0 || leasesFollow():
			handedOver = draining
			set(handedOver)
		default:
			again = time.After(50 * time.Millisecond)
		}
		select {
		case <-t.review:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// Review makes HandOver ask leasesFollow again.
func (t *Tracker) Review() { wake.Signal(t.review) }
