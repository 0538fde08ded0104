package main

import (
	"context"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/kafkatest"
)

// invocation is a command line that runs in this process while the test goes on.
type invocation struct {
	t              *testing.T
	stdout, stderr transcript
	signals        chan os.Signal
	code           int
	exited         chan struct{}
}

// transcript is output that the test reads while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func invoke(t *testing.T, args ...string) *invocation {
	i := &invocation{t: t, signals: make(chan os.Signal, 2), exited: make(chan struct{})}
	go func() {
		defer close(i.exited)
		i.code = execute(inStages(context.Background(), i.signals), args, strings.NewReader(""), &i.stdout, &i.stderr)
	}()
	t.Cleanup(func() {
		close(i.signals) // as good as two signals
		<-i.exited
		if t.Failed() {
			t.Logf("keyfan %q printed:\n%s%s", args, &i.stdout, &i.stderr)
		}
	})
	return i
}

func (i *invocation) signal() { i.signals <- syscall.SIGTERM }

// prints waits until each text is in the output.
func (i *invocation) prints(texts ...string) {
	i.t.Helper()
	for _, text := range texts {
		kafkatest.Eventually(i.t, "the output "+text, func() bool { return strings.Contains(i.stdout.String()+i.stderr.String(), text) })
	}
}

// exits requires the exit code and each text, and returns the standard output.
func (i *invocation) exits(code int, texts ...string) string {
	i.t.Helper()
	select {
	case <-i.exited:
	case <-time.After(kafkatest.Patience):
		i.t.Fatal("the command did not exit")
	}
	if i.code != code {
		i.t.Fatalf("exit code %d, want %d", i.code, code)
	}
	for _, text := range texts {
		if !strings.Contains(i.stdout.String()+i.stderr.String(), text) {
			i.t.Errorf("the output lacks %q", text)
		}
	}
	return i.stdout.String()
}
