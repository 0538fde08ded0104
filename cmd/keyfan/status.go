package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/keyfan/keyfan/cmd/internal/statusview"
	"github.com/keyfan/keyfan/internal/control"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/internal/text"
	"github.com/keyfan/keyfan/internal/unfinished"
)

const (
	// sidecarTimeout bounds a call that waits for nothing but the sidecar's peers.
	sidecarTimeout = 30 * time.Second
	worstKeys      = 5
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the whole group: streams, members, worst keys, throttling and overrides",
		Example: `  keyfan status --watch
  keyfan status --json | jq '.streams[] | {name, backlog}'`,
		Args: cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON; with --watch, one line for each look")
	watch := cmd.Flags().BoolP("watch", "w", false, "keep looking, and show how things move")
	interval := durationFlag(cmd, "interval", time.Second, "with --watch, the time between looks")
	connect := sidecarFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *interval < 100*time.Millisecond {
			return usagef("--interval is %v, below the least of 100ms: each look asks every member", *interval)
		}
		sidecar, err := connect()
		if err != nil {
			return err
		}
		defer sidecar.Close()
		look := &statusLook{sidecar: sidecar, cmd: cmd, watch: *watch}
		show := look.asText
		if *asJSON {
			show = look.asJSON
		}
		if err := show(cmd.Context()); err != nil || !*watch {
			return err
		}
		for tick := time.Tick(*interval); ; {
			select {
			case <-cmd.Context().Done():
				return nil
			case <-tick:
			}
			switch err := show(cmd.Context()); {
			case err == nil || cmd.Context().Err() != nil:
			case control.Temporary(err): // it may be restarting
				look.draw(cmd.ErrOrStderr(), time.Now().Format(time.TimeOnly)+" "+text.Safe(err.Error())+"\n")
			default:
				return err
			}
		}
	}
	return cmd
}

func groupStatus(ctx context.Context, sidecar *control.Client) (group status.Group, err error) {
	ctx, cancel := context.WithTimeout(ctx, sidecarTimeout)
	defer cancel()
	if err = sidecar.Do(ctx, http.MethodGet, "/v1/status", nil, &group); err == nil && len(group.Members) == 0 {
		err = fmt.Errorf("what answers at %s is not a keyfan sidecar: check the address", sidecar.Address())
	}
	return group, err
}

// statusLook asks a sidecar for its status, and prints it.
type statusLook struct {
	sidecar *control.Client
	cmd     *cobra.Command
	watch   bool
	view    statusview.View
}

func (l *statusLook) asJSON(ctx context.Context) error {
	group, err := groupStatus(ctx, l.sidecar)
	switch {
	case err != nil:
		return err
	case l.watch:
		return json.NewEncoder(l.cmd.OutOrStdout()).Encode(group)
	}
	return printJSON(l.cmd, group)
}

func (l *statusLook) asText(ctx context.Context) error {
	group, err := groupStatus(ctx, l.sidecar)
	if err != nil {
		return err
	}
	l.view.Observe(time.Now(), group)
	ctx, cancel := context.WithTimeout(ctx, sidecarTimeout)
	defer cancel()
	var worst unfinished.KeyList
	if err := l.sidecar.Do(ctx, http.MethodPost, "/v1/tasks/list", unfinished.KeyQuery{Limit: worstKeys}, &worst); err != nil {
		return err
	}
	l.draw(l.cmd.OutOrStdout(), l.view.Render(worst.Keys))
	return nil
}

// draw replaces the last frame on a terminal, and follows it anywhere else.
func (l *statusLook) draw(w io.Writer, frame string) {
	if f, ok := w.(*os.File); ok && l.watch {
		if width, height, err := term.GetSize(int(f.Fd())); err == nil && width > 0 && height > 1 {
			fmt.Fprint(w, statusview.Screen(frame, width, height))
			return
		}
	}
	if l.watch {
		frame += "\n"
	}
	fmt.Fprint(w, frame)
}
