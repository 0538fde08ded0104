//go:build tools || release

package ship

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/kafkatest"
)

const root = "../.."

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command prepares a program with more variables, and none of keyfan's own.
func command(ctx context.Context, env []string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "KEYFAN_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(append(cmd.Env, "GORACE=atexit_sleep_ms=0"), env...)
	return cmd
}

// run runs a program that must succeed, and returns its standard output.
func run(t testing.TB, env []string, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := command(t.Context(), env, argv...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", argv, err, out, &stderr)
	}
	return string(out)
}

// process is a program in the background. Its process group ends with the test.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func start(t testing.TB, env []string, argv ...string) *process {
	t.Helper()
	p := &process{t, command(context.Background(), env, argv...), filepath.Join(t.TempDir(), "log"), make(chan struct{})}
	log, err := os.Create(p.log)
	check(t, err)
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reports the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.running() {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		}
		<-p.exited
		out := p.output()
		if strings.Contains(out, "WARNING: DATA RACE") {
			t.Errorf("%q raced", argv)
		}
		if t.Failed() {
			t.Logf("%q printed:\n%s", argv, out[max(0, len(out)-4<<10):])
		}
	})
	return p
}

func (p *process) output() string { return read(p.t, p.log) }

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// await waits for something that the process must live to see.
func (p *process) await(what string, done func() bool) {
	p.t.Helper()
	kafkatest.Eventually(p.t, what, func() bool {
		p.t.Helper()
		running, ok := p.running(), done()
		if !running && !ok {
			p.t.Fatalf("%s exited during the wait for %s", p.cmd.Path, what)
		}
		return ok
	})
}

func (p *process) awaitOutput(text string) {
	p.t.Helper()
	p.await(text, func() bool { return strings.Contains(p.output(), text) })
}

// wait requires exit code 0.
func (p *process) wait() {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(kafkatest.Patience):
		p.t.Fatalf("%s did not exit", p.cmd.Path)
	}
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%s: %v", p.cmd.Path, p.cmd.ProcessState)
	}
}

func (p *process) terminate() { check(p.t, p.cmd.Process.Signal(syscall.SIGTERM)) }

func (p *process) stop() {
	p.t.Helper()
	p.terminate()
	p.wait()
}

// shortDir is a temporary folder whose path leaves room for a socket's.
func shortDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "kf")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// read gives a file's text, and none where it does not exist yet.
func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if !os.IsNotExist(err) {
		check(t, err)
	}
	return string(data)
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}
