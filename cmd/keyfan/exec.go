package main

import (
	"context"
	"encoding/hex"
	"errors"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyfan/keyfan/cmd/internal/program"
	"github.com/keyfan/keyfan/cmd/internal/settings"
	"github.com/keyfan/keyfan/proxy/client"
)

const maxParallel = 1000

func newExecCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- PROGRAM [ARG...]",
		Short: "Make a worker of any program",
		Long: `Run a program once for each task, with the record's value on standard input and
the rest in KEYFAN_TASK_KEY, _STREAM, _TOPIC, _PARTITION, _OFFSET, _ATTEMPT,
_TIMESTAMP and _HEADERS. Exit code 0 acks the task, and any other nacks it.

The lease is extended while the program runs. If it is lost, the program's
process group is stopped. The first SIGTERM or SIGINT lets the running programs
finish; the second kills them and gives their tasks back.`,
		Example: `  keyfan exec --stream cleanup --parallel 4 -- ./cleanup.sh
  keyfan exec -- sh -c 'echo "$KEYFAN_TASK_KEY: $(cat)"'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("no program is given: write it after --, as in `keyfan exec -- ./job.sh`")
			}
			_, err := exec.LookPath(args[0])
			return err
		},
	}
	var options client.WorkOptions
	cmd.Flags().SetInterspersed(false) // what follows the program's name is the program's
	cmd.Flags().StringVar(&options.Stream, "stream", "", "take only tasks of the stream with this `name`")
	cmd.Flags().Func("key", "take only tasks of this exact `key`; write other bytes as hex:BYTES", func(s string) (err error) {
		options.Key, err = exactKey(s)
		return err
	})
	cmd.Flags().IntVar(&options.Parallel, "parallel", 1, "`number` of programs that run at once")
	lease := durationFlag(cmd, "lease", 0, "length of each lease (default the stream's)")
	killAfter := durationFlag(cmd, "kill-after", 5*time.Second, "time from SIGTERM to SIGKILL for a program whose lease is lost")
	load := settingsFlags(cmd, settings.Sidecar|settings.Log)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := load()
		switch {
		case err != nil:
			return err
		case options.Parallel < 1 || options.Parallel > maxParallel:
			return usagef("--parallel is %d: use a number from 1 to %d", options.Parallel, maxParallel)
		case *lease != 0 && (*lease < 100*time.Millisecond || *lease > 24*time.Hour):
			return usagef("--lease is %v, outside 100ms to 24h: a long task needs no long lease, since exec extends it", *lease)
		}
		sidecar, err := client.New(client.Config{Socket: s.Socket, URL: s.URL, TokenFile: s.TokenFile})
		if err != nil {
			return usagef("--url: %w", err)
		}
		defer sidecar.Close()
		options.Lease, options.Logger = *lease, s.NewLogger(cmd.ErrOrStderr())
		return work(cmd.Context(), sidecar, options, program.Program{
			Args: args, Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(), KillAfter: *killAfter, Kill: forced(cmd.Context()),
		})
	}
	return cmd
}

// work gives up on a program that cannot start, which would otherwise spend
// the attempts of every task in the stream.
func work(ctx context.Context, sidecar *client.Client, options client.WorkOptions, p program.Program) error {
	defer context.AfterFunc(ctx, func() {
		options.Logger.Info("stopping once the running programs have finished; a second signal kills them")
	})()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := sidecar.Work(ctx, options, func(held context.Context, task client.Task) error {
		err := p.Run(held, task)
		if errors.Is(err, program.ErrStart) {
			stop(err)
			return client.ErrRelease
		}
		return err
	})
	if cause := context.Cause(ctx); errors.Is(cause, program.ErrStart) {
		return cause
	}
	return err
}

// exactKey reads a key as itself or, after "hex:", as its bytes.
func exactKey(s string) ([]byte, error) {
	digits, isHex := strings.CutPrefix(s, "hex:")
	if s == "" {
		return nil, errors.New("it is empty: leave it out for any key, or write hex: for the empty key")
	}
	if !isHex {
		return []byte(s), nil
	}
	key, err := hex.AppendDecode([]byte{}, []byte(digits))
	if err != nil {
		return nil, errors.New("hex: takes pairs of hex digits, as in hex:00ff")
	}
	return key, nil
}
