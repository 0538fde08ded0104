//go:build kafka

package fault

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/keyfan/keyfan/internal/control"
	"github.com/keyfan/keyfan/test/rig"
)

// worker is a well-behaved worker: it extends every second, repeats a call until
// it has an answer, and stops when its lease is lost.
type worker struct {
	*world
	pod    string
	client *control.Client
	random *rand.Rand

	// doomed makes the worker die in its next task, or at the next extend of
	// this one. Another takes its place.
	doomed atomic.Bool
}

// work pulls until stop is closed, and gives up its task only if ctx ends.
func (w *worker) work(ctx context.Context, stop <-chan struct{}) {
	for ctx.Err() == nil {
		select {
		case <-stop:
			return
		default:
		}
		var reply rig.Reply
		asked := w.now()
		err := w.call(ctx, "pull", rig.Pull{Max: 1, Wait: "1s"}, &reply)
		if err != nil || reply.Draining {
			sleep(ctx, 50*time.Millisecond)
		}
		for _, task := range reply.Tasks {
			run := Run{
				Place: Place{task.Partition, task.Offset}, Key: task.Key, Value: task.Value, Attempt: task.Attempt,
				Pod: w.pod, Asked: asked, Got: w.now(), Renewed: asked,
			}
			w.perform(ctx, task.ID, &run)
			run.Answered = w.now()
			w.note(func(h *History) { h.Runs = append(h.Runs, run) })
		}
	}
}

func (w *worker) perform(ctx context.Context, id string, run *Run) {
	length := time.Duration(w.random.IntN(20)) * time.Millisecond
	if w.random.IntN(150) == 0 {
		length = time.Duration(2000+w.random.IntN(10000)) * time.Millisecond
	}
	body := rig.Fields{"ids": []string{id}}
	for end := w.now() + length; sleep(ctx, min(end-w.now(), time.Second)) && w.now() < end && !w.doomed.Load(); {
		sent, held := w.insist(ctx, "extend", body)
		if !held {
			run.Outcome = Refused
			break
		}
		run.Renewed = sent
	}
	run.Stopped = w.now()
	switch dice := w.random.IntN(100); {
	case w.doomed.Swap(false) || ctx.Err() != nil:
		run.Outcome = Died
	case run.Outcome == Refused:
	case dice < 2:
		run.Outcome, body["delay"] = Nacked, "200ms"
		w.insist(ctx, "nack", body)
	case dice < 3:
		run.Outcome = Released
		w.insist(ctx, "release", body)
	default:
		run.Outcome, run.Finished, run.Sync = Acked, true, dice < 5
		body["sync"] = run.Sync
		if _, held := w.insist(ctx, "ack", body); !held {
			run.Outcome = Refused
		}
	}
}

// insist repeats a call until it is agreed to or refused, and returns when the
// last try was sent.
func (w *worker) insist(ctx context.Context, verb string, body rig.Fields) (sent Time, agreed bool) {
	for again := true; again; again = !w.t.Failed() && sleep(ctx, 100*time.Millisecond) {
		sent = w.now()
		err := w.call(ctx, verb, body, nil)
		if refusal, ok := errors.AsType[*control.Error](err); err == nil || ok && refusal.Code == "lease_lost" {
			return sent, err == nil
		}
	}
	return sent, false
}

func (w *worker) call(ctx context.Context, verb string, in, out any) error {
	err := w.client.Do(ctx, http.MethodPost, "/v1/"+verb, in, out)
	if refusal, ok := errors.AsType[*control.Error](err); ok && refusal.Code != "lease_lost" && refusal.Status != http.StatusServiceUnavailable {
		w.t.Errorf("%s on %s: %v", verb, w.pod, err)
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
