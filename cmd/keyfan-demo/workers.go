package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keyfan/keyfan/proxy"
	"github.com/keyfan/keyfan/proxy/client"
)

// startWorkers runs a worker beside each sidecar until ctx ends.
func (d *demo) startWorkers(ctx context.Context, running *errgroup.Group) {
	work := func(cfg proxy.Config, options client.WorkOptions, handle client.Handler) error {
		sidecar, err := client.New(client.Config{Socket: cfg.Socket})
		if err != nil {
			return err
		}
		defer sidecar.Close()
		options.Logger = cfg.Logger
		return sidecar.Work(ctx, options, handle)
	}
	quick := &tally{}
	running.Go(func() error {
		return work(d.rest, client.WorkOptions{Stream: "quick", Parallel: 2}, func(_ context.Context, task client.Task) error {
			quick.add(time.Since(task.Timestamp))
			return nil
		})
	})
	running.Go(func() error {
		first := true
		return work(d.cleanup, client.WorkOptions{}, func(_ context.Context, task client.Task) error {
			defer func() { first = false }()
			return d.clean(ctx, task, quick, first)
		})
	})
}

// clean takes its time, and tells what the other worker gets done meanwhile:
// each second if verbose, and otherwise only at the end, so that the
// introduction stays on the screen.
func (d *demo) clean(ctx context.Context, task client.Task, quick *tally, verbose bool) error {
	quick.reset()
	start, end := time.Now(), time.After(d.cleanupTime)
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return client.ErrRelease
		case <-end:
			done, longest := quick.read()
			fmt.Fprintf(d.out, "cleanup at offset %d took %v; meanwhile %d quick tasks were done, and none waited over %v\n", task.Offset, d.cleanupTime, done, longest)
			if verbose {
				fmt.Fprintf(d.out, "\nA plain consumer would have kept those waiting behind the cleanup, for up to %v.\n\n", d.cleanupTime)
			}
			return nil
		case <-tick:
		}
		const width = 18
		if filled := int(width * time.Since(start) / d.cleanupTime); verbose && filled < width {
			done, _ := quick.read()
			fmt.Fprintf(d.out, "cleanup at offset %d is running %s%s  %3d quick tasks done\n", task.Offset, strings.Repeat("█", filled), strings.Repeat("░", width-filled), done)
		}
	}
}

// tally counts quick tasks, and the longest that one took from its producer to its worker.
type tally struct {
	mu      sync.Mutex
	done    int
	longest time.Duration
}

func (t *tally) add(waited time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done, t.longest = t.done+1, max(t.longest, waited)
}

func (t *tally) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done, t.longest = 0, 0
}

func (t *tally) read() (done int, longest time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.done, t.longest.Truncate(time.Millisecond) + time.Millisecond
}
