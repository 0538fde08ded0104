// Package program runs a program once for a task, as `keyfan exec` does.
package program

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/keyfan/keyfan/proxy/client"
)

// Program is a command line, and how to run and stop it.
type Program struct {
	Args           []string
	Stdout, Stderr io.Writer // shared by the runs that overlap
	// KillAfter is how long a stopped run has between SIGTERM and SIGKILL.
	KillAfter time.Duration
	// Kill, once closed, ends every run at once and releases its task.
	Kill <-chan struct{}
}

// ErrStart means that the program did not start, which is not the task's fault.
var ErrStart = errors.New("cannot start the program")

// Run runs the program in a process group of its own, and returns nil if it
// exits with 0. Cancelling ctx stops the whole group.
func (p Program) Run(ctx context.Context, task client.Task) error {
	env, err := newEnvironment(os.Environ(), task)
	defer env.remove()
	if err != nil {
		return err
	}
	cmd := exec.Command(p.Args[0], p.Args[1:]...)
	cmd.Env, cmd.SysProcAttr = env.variables, attributes()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(task.Value), p.Stdout, p.Stderr
	cmd.WaitDelay = time.Second // for a child of the program that keeps a pipe open

	// Linux ties a child's parent-death signal to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); errors.Is(err, syscall.ENOEXEC) {
		return fmt.Errorf("%w: %w; a script needs a first line such as #!/bin/sh", ErrStart, err)
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrStart, err)
	}
	exited := make(chan error, 1)
	go func() {
		exited <- cmd.Wait()
		reap(cmd.Process.Pid)
	}()

	select {
	case err := <-exited:
		if errors.Is(err, exec.ErrWaitDelay) {
			return nil // it exited with 0
		}
		return err
	case <-ctx.Done():
		p.stop(cmd.Process.Pid)
		<-exited
		// Not the exit code: a program may answer SIGTERM with 0 and half its work.
		return context.Cause(ctx)
	case <-p.Kill:
		signalGroup(cmd.Process.Pid, syscall.SIGKILL)
		<-exited
		return client.ErrRelease
	}
}

// stop asks a process group to end, and kills what is left after KillAfter.
func (p Program) stop(group int) {
	deadline := time.After(p.KillAfter)
	for alive := signalGroup(group, syscall.SIGTERM); alive; {
		select {
		case <-time.After(20 * time.Millisecond):
			alive = signalGroup(group, 0)
			continue
		case <-deadline:
		case <-p.Kill:
		}
		signalGroup(group, syscall.SIGKILL)
		return
	}
}

// signalGroup reports whether the group still has a process.
func signalGroup(group int, signal syscall.Signal) bool { return syscall.Kill(-group, signal) == nil }

// reap collects the group's orphans, which fall to keyfan where it is a
// container's first process. Elsewhere it finds none, and returns at once.
func reap(group int) {
	for {
		if _, err := syscall.Wait4(-group, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
