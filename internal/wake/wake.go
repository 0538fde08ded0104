// Package wake lets a goroutine rest, and another end that rest.
package wake

import (
	"context"
	"time"
)

// Signal leaves one signal in c, which has room for one, unless one is there.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// After waits for d, and reports whether ctx goes on.
func After(ctx context.Context, d time.Duration) bool { return On(ctx, nil, d) }

// On waits for a signal, but no longer than d, and reports whether ctx goes on.
func On(ctx context.Context, signal <-chan struct{}, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-signal:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
