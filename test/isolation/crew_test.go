//go:build kafka && linux

package isolation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keyfan/keyfan/internal/control"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// crew is 16 workers that each take one task at a time, and check it.
type crew struct {
	*workload
	nackShare float64

	mu       sync.Mutex // guards the rest, and the workload's finished
	random   *rand.Rand
	wanted   int // tasks to finish before the workers stop
	repeats  int
	progress time.Time
}

func newCrew(w *workload, nackShare float64) *crew {
	return &crew{workload: w, nackShare: nackShare, random: rand.New(rand.NewPCG(9, 10))}
}

// run spreads the workers over the sidecars until they have finished n tasks, or
// a few more. It leaves no lease open.
func (c *crew) run(n int, sidecars ...*rig.Sidecar) {
	c.t.Helper()
	c.wanted, c.progress = n, time.Now()
	workers, ctx := errgroup.WithContext(c.t.Context())
	for i := range 16 {
		workers.Go(func() error { return c.work(ctx, sidecars[i%len(sidecars)].Socket) })
	}
	check(c.t, workers.Wait())
}

func (c *crew) work(ctx context.Context, socket string) error {
	client, err := control.New(control.Config{Socket: socket})
	if err != nil {
		return err
	}
	defer client.Close()
	var acks []string
	for {
		if wanted, idle := c.state(); wanted <= 0 {
			break
		} else if idle > kafkatest.Patience {
			return fmt.Errorf("no task came for %v, with %d to go", idle, wanted)
		}
		var reply rig.Reply
		if err := client.Do(ctx, http.MethodPost, "/v1/pull", rig.Pull{Max: 1, Wait: "250ms", Ack: acks}, &reply); err != nil {
			return err
		}
		acks = nil
		for _, task := range reply.Tasks {
			done, err := c.perform(task)
			if done {
				acks = append(acks, task.ID)
			} else if err == nil {
				// With the default backoff, the largest key alone would wait for ten minutes.
				err = client.Do(ctx, http.MethodPost, "/v1/nack", rig.Fields{"ids": []string{task.ID}, "delay": "100ms"}, nil)
			}
			if err != nil {
				return err
			}
		}
	}
	if len(acks) == 0 {
		return nil
	}
	return client.Do(ctx, http.MethodPost, "/v1/ack", rig.Fields{"ids": acks}, nil)
}

func (c *crew) state() (wanted int, idle time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wanted, time.Since(c.progress)
}

// perform reports whether the task is to be acked.
func (c *crew) perform(task rig.Task) (done bool, err error) {
	place := c.place(task)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress = time.Now()
	switch want := c.finished[task.Key]; {
	case place < 0 || place > want:
		return false, fmt.Errorf("%v is number %d of its key, want number %d with its bytes intact", task, place, want)
	case place < want:
		c.repeats++
	case c.random.Float64() < c.nackShare:
		return false, nil
	default:
		c.finished[task.Key]++
		c.wanted--
	}
	return true, nil
}
