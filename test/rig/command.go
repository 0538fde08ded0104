package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/test/kafkatest"
)

// Command is one run of the keyfan binary.
type Command struct {
	Args   []string
	Env    []string // NAME=value; keyfan's variables are not inherited
	Stdin  string
	Binary string // empty for kafkatest.Binary
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int

	t testing.TB
}

// Run runs a command to its end, whatever its exit code.
func Run(t testing.TB, c Command) Result {
	t.Helper()
	if c.Binary == "" {
		c.Binary = kafkatest.Binary(t)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*kafkatest.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := command(ctx, c.Binary, c.Args, c.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("keyfan %q: %v\n%s%s", c.Args, cmp.Or(ctx.Err(), err), &stdout, &stderr)
	}
	if crashed(stderr.String()) {
		t.Errorf("keyfan %q raced or panicked:\n%s", c.Args, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode(), t: t}
}

// OK requires exit code 0, and returns the standard output.
func (r Result) OK() string {
	r.t.Helper()
	if r.Code != 0 {
		r.t.Fatalf("exit code %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// JSON requires exit code 0, and decodes the standard output.
func (r Result) JSON(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.OK()), into); err != nil {
		r.t.Fatalf("%v in:\n%s", err, r.Stdout)
	}
}

func command(ctx context.Context, binary string, args, env []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.SysProcAttr = endWithParent()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "KEYFAN_") || name == "GROUP_ID" || name == "TOPIC" || name == "PROCESS_KEY_FILTER"
	})
	// A binary with the race detector would otherwise sleep for a second at exit.
	cmd.Env = append(append(cmd.Env, "GORACE=atexit_sleep_ms=0"), env...)
	return cmd
}

func crashed(log string) bool {
	return strings.Contains(log, "WARNING: DATA RACE") || strings.Contains(log, "\ngoroutine ")
}
