package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"

	"github.com/keyfan/keyfan/internal/wake"
)

// A Handler does one task. Returning nil acks it. An error nacks it with the
// error's text as the reason, except for ErrRelease; a Failure says more.
//
// ctx is cancelled, with ErrLeaseLost as its cause, when the task may have
// gone to another worker: the sidecar said so, or the lease ran out while no
// extend got through.
type Handler func(ctx context.Context, task Task) error

// ErrRelease, returned by a Handler, gives the task back and spends no attempt.
var ErrRelease = errors.New("the task is released")

// WorkOptions shape Work. The zero value does one task at a time, of any stream.
type WorkOptions struct {
	Stream   string        // empty for any
	Key      []byte        // nil for any
	Lease    time.Duration // 0 for the stream's own
	Parallel int           // how many handlers run at once; 0 for one
	Logger   *slog.Logger  // nil for slog.Default
}

const (
	maxPull  = 10_000
	pullWait = 20 * time.Second
	// callTimeout ends a call to a sidecar that hangs, so that it is made again.
	callTimeout = time.Minute
)

// Work runs handle for each task until ctx is cancelled. It then pulls no
// more, lets the running handlers finish, and returns nil.
//
// It extends each lease at a third of its length, and waits for a sidecar that
// is starting, restarting, draining or answering 503. It returns an error,
// also after the running handlers, only for what waiting cannot mend, such as
// an unknown stream or a wrong token.
func (c *Client) Work(ctx context.Context, o WorkOptions, handle Handler) error {
	w := &worker{Client: c, log: cmp.Or(o.Logger, slog.Default()), handle: handle}
	slots := semaphore.NewWeighted(int64(max(o.Parallel, 1)))
	var running sync.WaitGroup
	defer running.Wait()
	for slots.Acquire(ctx, 1) == nil {
		free := 1
		for free < maxPull && slots.TryAcquire(1) {
			free++
		}
		tasks, err := w.pull(ctx, PullOptions{Stream: o.Stream, Key: o.Key, Lease: o.Lease, Max: free, Wait: pullWait})
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("pull: %w", err)
		}
		slots.Release(int64(free - len(tasks)))
		for _, task := range tasks {
			running.Go(func() {
				defer slots.Release(1)
				w.do(context.WithoutCancel(ctx), task)
			})
		}
	}
	return nil
}

type worker struct {
	*Client
	log    *slog.Logger
	handle Handler
}

// pull logs the beginning and the end of a wait for the sidecar, not each try.
func (w *worker) pull(ctx context.Context, o PullOptions) (tasks []Task, err error) {
	waiting := ""
	err = persist(ctx, func(ctx context.Context) (err error) {
		tasks, err = w.Pull(ctx, o)
		if err != nil && ctx.Err() == nil && waiting != err.Error() && passing(err) {
			waiting = err.Error()
			o.Wait = -1 // to learn at once that it is back
			w.log.Info("waiting for the sidecar", "cause", waiting)
		}
		return err
	})
	if err == nil && waiting != "" {
		w.log.Info("the sidecar is ready")
	}
	return tasks, err
}

func passing(err error) bool { return Temporary(err) || errors.Is(err, ErrDraining) }

// persist repeats call until it succeeds, fails for good, or ctx ends.
func persist(ctx context.Context, call func(context.Context) error) error {
	pause := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second, RandomizationFactor: 0.25}
	for {
		once, cancel := context.WithTimeout(ctx, callTimeout)
		err := call(once)
		cancel()
		if !passing(err) || !wake.After(ctx, pause.NextBackOff()) {
			return err
		}
	}
}

// do runs the handler under a living lease, and reports the outcome.
func (w *worker) do(ctx context.Context, task Task) {
	log := w.log.With("topic", task.Topic, "partition", task.Partition, "offset", task.Offset, "attempt", task.Attempt)
	held, cancel := context.WithCancelCause(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		if err := w.keep(held, task); held.Err() == nil {
			log.Warn("the lease is lost: stopping the task", "cause", err)
			cancel(ErrLeaseLost)
		}
	})
	outcome := w.handle(held, task)
	cancel(nil)
	keeper.Wait()
	// A handler that finished all the same is acked, since a late ack counts
	// unless the task was handed out again. One that gave up has not failed.
	if outcome != nil && errors.Is(context.Cause(held), ErrLeaseLost) {
		return
	}
	ctx, stop := context.WithTimeout(ctx, max(task.Lease, callTimeout))
	defer stop()
	if err := w.report(ctx, log, task.ID, outcome); err != nil {
		log.Warn("the sidecar did not take the task's outcome: it may run again", "cause", err)
	}
}

// keep extends a lease until ctx ends, or returns why the lease is lost.
func (w *worker) keep(ctx context.Context, task Task) error {
	// The lease is counted from when the last confirmed extend was sent, which
	// is never later than where its owner counts from.
	since := time.Now()
	for wake.After(ctx, time.Until(since.Add(task.Lease/3))) {
		left, cancel := context.WithDeadline(ctx, since.Add(task.Lease))
		err := persist(left, func(ctx context.Context) error {
			since = time.Now()
			return w.Extend(ctx, task.Lease, task.ID)
		})
		cancel()
		if errors.Is(err, ErrLeaseLost) {
			return errors.New("it expired, reached max-run, or an operator skipped the task")
		} else if err != nil {
			return fmt.Errorf("no extend got through: %w", err)
		}
	}
	return ctx.Err()
}

func (w *worker) report(ctx context.Context, log *slog.Logger, id string, outcome error) error {
	switch {
	case outcome == nil:
		return persist(ctx, func(ctx context.Context) error { return w.Ack(ctx, id) })
	case errors.Is(outcome, ErrRelease):
		return persist(ctx, func(ctx context.Context) error { return w.Release(ctx, id) })
	}
	failure, _ := errors.AsType[Failure](outcome)
	failure.Reason = outcome.Error()
	log.Warn("the task failed", "reason", failure.Reason)
	nack := func(ctx context.Context) error { return w.Nack(ctx, failure, id) }
	err := persist(ctx, nack)
	if refused, ok := errors.AsType[*Error](err); ok && !errors.Is(err, ErrLeaseLost) && (failure.Dead || failure.Delay != 0) {
		log.Warn("the sidecar refused the failure's Dead or Delay: retrying after the backoff", "cause", refused)
		failure.Dead, failure.Delay = false, 0
		err = persist(ctx, nack)
	}
	return err
}
