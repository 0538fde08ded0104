package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/control"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
)

// Options shape a sidecar. The rig's own settings are variables that come
// first, so both Args and Env beat them.
type Options struct {
	Args     []string // after "run"
	Env      []string // NAME=value
	Settings string   // the text of a --config file
	Socket   string   // empty for a new one
	Binary   string   // empty for kafkatest.Binary
}

// Sidecar is a `keyfan run` process. It is killed when the test ends. Its log
// is shown if the test failed, and a data race or panic in it fails the test.
type Sidecar struct {
	// Options may be changed before a Restart.
	Options Options
	Socket  string
	Admin   string // HOST:PORT

	t      testing.TB
	dir    string
	client *control.Client
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts a sidecar, and waits until its worker API listens.
func Start(t testing.TB, o Options) *Sidecar {
	t.Helper()
	s := Launch(t, o)
	s.WaitListening()
	return s
}

// Launch starts a sidecar and waits for nothing, for one that may exit at once.
func Launch(t testing.TB, o Options) *Sidecar {
	t.Helper()
	dir, err := os.MkdirTemp("", "kf") // t.TempDir can be too long for a socket's path
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s := &Sidecar{Options: o, Socket: o.Socket, Admin: fmt.Sprint("127.0.0.1:", kafkatest.FreePort(t)), t: t, dir: dir}
	if s.Socket == "" {
		s.Socket = filepath.Join(dir, "keyfan.sock")
	}
	s.client, err = control.New(control.Config{Socket: s.Socket})
	check(t, err)
	s.launch()
	t.Cleanup(s.finish)
	return s
}

func (s *Sidecar) launch() {
	s.t.Helper()
	o := s.Options
	if o.Binary == "" {
		o.Binary = kafkatest.Binary(s.t)
	}
	env := []string{"KEYFAN_SOCKET=" + s.Socket, "KEYFAN_ADMIN=" + s.Admin, "KEYFAN_SESSION_TIMEOUT=" + SessionTimeout.String()}
	args := []string{"run"}
	if o.Settings != "" {
		path := filepath.Join(s.dir, "settings.yaml")
		check(s.t, os.WriteFile(path, []byte(o.Settings), 0o600))
		args = append(args, "--config", path)
	}
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(s.t, err)
	defer log.Close()
	cmd := command(context.Background(), o.Binary, append(args, o.Args...), append(env, o.Env...))
	cmd.Stdout, cmd.Stderr = log, log
	check(s.t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		close(exited)
	}()
	s.cmd, s.exited = cmd, exited
}

func (s *Sidecar) finish() {
	s.Kill()
	s.client.Close()
	log := s.Log()
	if crashed(log) {
		s.t.Error("a sidecar raced or panicked")
	}
	if s.t.Failed() {
		const keep = 16 << 10
		if len(log) > 2*keep {
			log = log[:keep] + "\n[…]\n" + log[len(log)-keep:]
		}
		s.t.Logf("the log of the sidecar at %s:\n%s", s.Socket, log)
	}
}

// PID is the process id, which a Restart changes.
func (s *Sidecar) PID() int { return s.cmd.Process.Pid }

// Running reports whether the process has not exited.
func (s *Sidecar) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, such as SIGTERM, SIGSTOP or SIGCONT, and does not wait.
func (s *Sidecar) Signal(signal syscall.Signal) {
	s.t.Helper()
	if err := s.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		check(s.t, err)
	}
}

// Wait waits for the process to exit and returns its exit code, -1 after a kill.
func (s *Sidecar) Wait() int {
	s.t.Helper()
	select {
	case <-s.exited:
	case <-time.After(kafkatest.Patience):
		s.t.Fatal("gave up waiting for the sidecar to exit")
	}
	return s.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and requires exit code 0. With a lease open that takes
// the whole --drain-timeout.
func (s *Sidecar) Stop() {
	s.t.Helper()
	s.Signal(syscall.SIGTERM)
	if code := s.Wait(); code != 0 {
		s.t.Fatalf("exit code %d after SIGTERM", code)
	}
}

// Kill sends SIGKILL and waits for the exit.
func (s *Sidecar) Kill() {
	s.t.Helper()
	s.Signal(syscall.SIGKILL)
	s.Wait()
}

// Restart starts the sidecar again on the same socket and admin port, after a
// Stop if it still runs, and waits until its worker API listens.
func (s *Sidecar) Restart() {
	s.t.Helper()
	if s.Running() {
		s.Stop()
	}
	s.client.Close()
	s.launch()
	s.WaitListening()
}

// WaitListening waits until the worker API answers.
func (s *Sidecar) WaitListening() {
	s.t.Helper()
	s.await("the worker API to listen", func() bool { return s.Call(http.MethodGet, "/v1/status", nil, nil) == nil })
}

// WaitJoined waits until the sidecar is a member of its group.
func (s *Sidecar) WaitJoined() {
	s.t.Helper()
	s.await("the sidecar to join its group", func() bool { return s.Self().State == status.Joined })
}

// Log is what the sidecar has printed, across restarts.
func (s *Sidecar) Log() string {
	s.t.Helper()
	log, err := os.ReadFile(filepath.Join(s.dir, "log"))
	check(s.t, err)
	return string(log)
}

// WaitLog waits until the log has the given text.
func (s *Sidecar) WaitLog(text string) {
	s.t.Helper()
	s.await(fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(s.Log(), text) })
}

// await is Eventually that gives up as soon as the process has exited.
func (s *Sidecar) await(what string, done func() bool) {
	s.t.Helper()
	Eventually(s.t, what, func() bool {
		s.t.Helper()
		running, ok := s.Running(), done()
		if !running && !ok {
			s.t.Fatalf("the sidecar exited with code %d during the wait for %s", s.Wait(), what)
		}
		return ok
	})
}

// Run runs a command that speaks to this sidecar, such as status.
func (s *Sidecar) Run(args ...string) Result {
	s.t.Helper()
	return Run(s.t, Command{Args: args, Env: []string{"KEYFAN_SOCKET=" + s.Socket}})
}
