package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/keyfan/keyfan/internal/control"
)

// restartPatience is how long `drain --wait` bears with a sidecar that has gone.
const restartPatience = 30 * time.Second

type drainState struct {
	Draining bool `json:"draining"`
	Leases   int  `json:"leases"`
}

func (d drainState) String() string {
	switch {
	case !d.Draining:
		return "not draining: this pod's workers get tasks"
	case d.Leases == 0:
		return "drained: this pod's workers hold no lease"
	}
	return "draining: this pod's workers hold " + english.Plural(d.Leases, "lease", "")
}

func newDrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Stop handing tasks to this pod's workers",
		Long: `Stop handing tasks to this pod's workers, and hand its partitions to the group's
other members. Running tasks go on, and the sidecar stays up to serve them.`,
		Example: `  keyfan drain --wait --timeout 3h
  keyfan drain --undo`,
		Args: cobra.NoArgs,
	}
	wait := cmd.Flags().Bool("wait", false, "return only when this pod's workers hold no lease")
	timeout := durationFlag(cmd, "timeout", 0, "with --wait, give up after this long, with exit code 1 (default never)")
	undo := cmd.Flags().Bool("undo", false, "hand out tasks again")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	connect := sidecarFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *wait && *undo:
			return usagef("--wait and --undo do not go together: an undo takes effect at once")
		case *timeout > 0 && !*wait:
			return usagef("--timeout bounds --wait: give both, or neither")
		}
		sidecar, err := connect()
		if err != nil {
			return err
		}
		defer sidecar.Close()
		state, err := setDraining(cmd.Context(), sidecar, !*undo)
		if err == nil && *wait && state.Leases > 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), state)
			state, err = awaitDrained(cmd.Context(), sidecar, *timeout)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, state)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), state)
		return err
	}
	return cmd
}

func setDraining(ctx context.Context, sidecar *control.Client, on bool) (state drainState, err error) {
	ctx, cancel := context.WithTimeout(ctx, sidecarTimeout)
	defer cancel()
	method := http.MethodDelete
	if on {
		method = http.MethodPost
	}
	err = sidecar.Do(ctx, method, "/v1/drain", nil, &state)
	return state, err
}

// awaitDrained asks by draining again, so a sidecar that restarts drains too.
func awaitDrained(ctx context.Context, sidecar *control.Client, timeout time.Duration) (state drainState, err error) {
	heard := time.Now()
	err = await(ctx, timeout, func(ctx context.Context) (err error) {
		switch state, err = setDraining(ctx, sidecar, true); {
		case err != nil && time.Since(heard) > restartPatience:
			return fmt.Errorf("the sidecar went away before its leases ended: %s", err.Error()) // as text, which ends the wait
		case err == nil && state.Leases > 0:
			heard = time.Now()
			return notYet(state.String())
		}
		return err
	})
	return state, err
}
