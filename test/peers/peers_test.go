// Package peers tests what a group of real sidecars does together.
package peers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/control"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/linktest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestMain(m *testing.M) {
	kafkatest.RunAtOnce(16)
	os.Exit(m.Run())
}

func numbers(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	return values
}

// owned lists a sidecar's partitions.
func owned(s *rig.Sidecar) (partitions []int32) {
	for _, p := range s.Self().Partitions {
		partitions = append(partitions, p.Partition)
	}
	return partitions
}

// startLinked starts a member that its peers reach through a link that can break.
func startLinked(t *testing.T, g *rig.Group, args ...string) (*rig.Sidecar, *linktest.Link) {
	link, port := linktest.New(t), fmt.Sprint("127.0.0.1:", kafkatest.FreePort(t))
	link.To(port)
	return g.Start(append(args, "--peer-listen", port, "--peer-advertise", link.Address)...), link
}

// waitMarked waits for the first commit after a task was handed out, which a
// sync ack of another key on its partition brings about.
func waitMarked(g *rig.Group, s *rig.Sidecar, task rig.Task) {
	g.Send(task.Partition, "marker", "")
	s.AckSync(s.Next(rig.Pull{Key: "marker"}))
}

// background runs a worker's loop until the returned function is called.
func background(t testing.TB, step func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			step(ctx)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// worker is a connection to a sidecar that outlasts its restarts.
type worker struct {
	t      testing.TB
	client *control.Client
}

func newWorker(t testing.TB, s *rig.Sidecar) worker {
	client, err := control.New(control.Config{Socket: s.Socket})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return worker{t, client}
}

// pull gets nothing from a sidecar that is down or draining.
func (w worker) pull(ctx context.Context, p rig.Pull) []rig.Task {
	var reply rig.Reply
	p.Wait = "5s"
	if err := w.client.Do(ctx, http.MethodPost, "/v1/pull", p, &reply); err != nil || reply.Draining {
		sleep(ctx, 20*time.Millisecond)
	}
	return reply.Tasks
}

// must repeats a call while the sidecar is down or answers 503. A refusal fails the test.
func (w worker) must(ctx context.Context, verb string, task rig.Task) {
	for ; ctx.Err() == nil; sleep(ctx, 20*time.Millisecond) {
		err := w.client.Do(ctx, http.MethodPost, "/v1/"+verb, rig.Fields{"ids": []string{task.ID}}, nil)
		if refusal, ok := errors.AsType[*control.Error](err); ok && refusal.Status != http.StatusServiceUnavailable {
			w.t.Errorf("%s of %v: %v", verb, task, err)
			return
		} else if err == nil {
			return
		}
	}
}

// hold extends a task through a sidecar until the returned function is called.
func hold(t testing.TB, s *rig.Sidecar, task rig.Task) (stop func()) {
	w := newWorker(t, s)
	return background(t, func(ctx context.Context) {
		w.must(ctx, "extend", task)
		sleep(ctx, 250*time.Millisecond)
	})
}

// forbid pulls a key from a sidecar, and fails the test if a task comes before
// the returned function is called.
func forbid(t testing.TB, s *rig.Sidecar, key string) (stop func()) {
	w := newWorker(t, s)
	return background(t, func(ctx context.Context) {
		for _, task := range w.pull(ctx, rig.Pull{Key: key}) {
			t.Errorf("a second worker got %v", task)
		}
	})
}
