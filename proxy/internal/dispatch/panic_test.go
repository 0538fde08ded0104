package dispatch

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/unfinished"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

const panicIn = "KEYFAN_TEST_PANIC_IN"

// A server's handler recovers from a panic. One under the lock must end the
// process all the same, so each case runs in a process of its own.
func TestAPanicUnderTheLockEndsTheProcess(t *testing.T) {
	cases := map[string]func(r *rig, task work.Task){
		"a verdict": func(r *rig, task work.Task) {
			r.parts[0].ledger = nil
			r.ack(task)
		},
		"a status": func(r *rig, _ work.Task) {
			r.parts[0].ledger.Streams[0] = nil
			_, _ = r.Status(r.Context())
		},
		"an operator's skip": func(r *rig, task work.Task) {
			r.parts[0].Log = &slog.Logger{}
			_, _ = r.Dispatcher.Skip(r.Context(), unfinished.Selection{Key: task.Key})
		},
		"the effects of a verdict": func(r *rig, task work.Task) {
			r.parts[0].buffer = nil
			r.ack(task)
		},
	}
	if name := os.Getenv(panicIn); name != "" {
		r := newRig(t, 1, nil)
		from, _ := r.parts[0].Frontier()
		r.parts[0].Append(from, records(0, "a1"))
		defer func() { t.Log("survived", recover()) }()
		cases[name](r, r.expect(1, "a1")[0])
		return
	}
	for name := range cases {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), panicIn+"="+name)
		out, _ := child.CombinedOutput()
		if cancel(); child.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "panic: under the dispatcher's lock") {
			t.Errorf("after a panic in %s: %v\n%s", name, child.ProcessState, out)
		}
	}
}
