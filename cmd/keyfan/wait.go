package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyfan/keyfan/internal/control"
)

func newWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until the sidecar listens, or has joined its group",
		Example: `  keyfan wait && ./worker
  keyfan wait --ready --timeout 2m`,
		Args: cobra.NoArgs,
	}
	ready := cmd.Flags().Bool("ready", false, "wait until it has joined its group, too")
	timeout := durationFlag(cmd, "timeout", time.Minute, "give up after this long, with exit code 1; 0 waits for ever")
	connect := sidecarFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sidecar, err := connect()
		if err != nil {
			return err
		}
		defer sidecar.Close()
		check := listening
		if *ready {
			check = joined
		}
		return await(cmd.Context(), *timeout, func(ctx context.Context) error { return check(ctx, sidecar) })
	}
	return cmd
}

// listening asks for no route at all, so that neither Kafka nor a peer can
// delay the answer, which a sidecar gives in its own words.
func listening(ctx context.Context, sidecar *control.Client) error {
	err := sidecar.Do(ctx, http.MethodGet, "/v1/", nil, nil)
	if refused, ok := errors.AsType[*control.Error](err); ok && refused.Code == "not_found" {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("what answers at %s is not a keyfan sidecar: check the address", sidecar.Address()))
}

func joined(ctx context.Context, sidecar *control.Client) error {
	group, err := groupStatus(ctx, sidecar)
	if err != nil {
		return err
	}
	if self := group.Members[0]; !self.InGroup() {
		return notYet(strings.Join(append([]string{"the sidecar is still " + self.State}, self.Problems...), ": "))
	}
	return nil
}

// notYet is why await has to go on.
type notYet string

func (n notYet) Error() string { return string(n) }

// await repeats check while it says notYet or finds no sidecar. After timeout,
// unless that is 0, it reports the last of these.
func await(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %v", timeout))
		defer cancel()
	}
	var last error
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check(ctx)
		if _, waiting := errors.AsType[notYet](err); !waiting && !control.Temporary(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return fmt.Errorf("interrupted: %w", last)
			}
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		}
	}
}
