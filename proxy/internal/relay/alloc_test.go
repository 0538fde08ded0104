//go:build !race

package relay

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

// endless is a dispatcher that always has new tasks, and allocates nothing of its own.
type endless struct {
	*dispatcher
	nonce   uint64
	answers []work.Answer
}

func (e *endless) Take(_ context.Context, take work.Take) (tasks []work.Task, _ error) {
	for range take.Max {
		e.nonce++
		tasks = work.Grow(tasks)
		tasks[len(tasks)-1] = work.Task{ID: work.ID{Attempt: 1, Nonce: e.nonce}, Lease: time.Minute}
	}
	return tasks, nil
}

func (e *endless) Settle(context.Context, work.Settle) ([]work.Answer, error) { return e.answers, nil }

// The race detector makes pools drop what they are given, so it has no part in this.
func TestDeliveringAllocatesNothing(t *testing.T) {
	for _, n := range []int{1, 16, 1000} {
		a := newPod(t, "a", func(cfg *Config) {
			cfg.Local = &endless{answers: slices.Repeat([]work.Answer{{Verdict: work.Applied}}, n)}
		})
		join(a)
		pull := work.Pull{Take: work.Take{Max: n}, Wait: time.Minute, Share: a.cfg.Budget.NewShare()}
		var ids []work.ID
		allocations := testing.AllocsPerRun(200, func() {
			pulled, err := a.Pull(t.Context(), pull)
			ids = work.AppendIDs(ids[:0], pulled.Tasks)
			work.Recycle(pulled.Tasks)
			pull.Share.Release()
			lost, ackErr := a.Settle(t.Context(), work.Settle{Verb: work.Ack, IDs: ids})
			if len(ids) != n || len(lost) > 0 || err != nil || ackErr != nil {
				t.Fatalf("%d of %d tasks came, and %d were lost: %v, %v", len(ids), n, len(lost), err, ackErr)
			}
		})
		if allocations > 0 {
			t.Errorf("pulling and acking %d tasks allocates %v times", n, allocations)
		}
	}
}
