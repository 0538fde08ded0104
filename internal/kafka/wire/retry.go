package wire

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/keyfan/keyfan/internal/wake"
)

// retryFor outlasts the election of a new leader after a broker's crash.
const retryFor = 30 * time.Second

// retry repeats op while it fails in a way that a cluster mends by itself. It
// gives up at once where no broker answers, or no advertised address ever has.
func (c *Client) retry(ctx context.Context, op func() error) error {
	delays := backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2, RandomizationFactor: 0.2}
	delays.Reset()
	var since time.Time // of the first failure, so that waiting out a throttle does not count
	for {
		err := op()
		if err == nil || !c.passing(err) {
			return err
		}
		if since.IsZero() {
			since = time.Now()
		} else if time.Since(since) > retryFor {
			return err
		}
		if !wake.After(ctx, delays.NextBackOff()) {
			return fmt.Errorf("%w; then %w", err, ctx.Err())
		}
	}
}

func (c *Client) passing(err error) bool {
	if link := new(linkError); errors.As(err, &link) {
		c.mu.Lock()
		defer c.mu.Unlock()
		return link.route.broker != AnyBroker && c.reached
	}
	var code Error
	return errors.As(err, &code) && code.Retriable() && !errors.As(err, new(*setupError))
}
