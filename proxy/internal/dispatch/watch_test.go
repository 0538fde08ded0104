package dispatch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	stored "github.com/keyfan/keyfan/internal/override"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// The dispatcher files lanes and partitions as they change, and never searches. So
// whatever happens, a pull that nobody woke must have nothing to take.
func TestNoWaitingPullIsLeftBesideItsTask(t *testing.T) {
	type pull struct {
		work.Want
		ready <-chan struct{}
		stop  func()
	}
	for seed := range uint64(30) {
		run(t, func(cfg *Config) { cfg.Buffer, cfg.Streams[1].MaxInFlight = 64<<20, 3 }, func(r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			keys := []int{3, 20, 700}[seed%3]
			key := func() string { return fmt.Sprintf("%c%d", "ab"[random.IntN(2)], random.IntN(keys)) }
			var pulls []pull
			var leased []work.Task
			for range 300 {
				switch n := random.IntN(10); {
				case n < 2:
					var some []string
					for range random.IntN(keys) {
						some = append(some, key())
					}
					r.scan(random.IntN(2), strings.Join(some[:min(len(some), 250)], " "))
				case n < 6:
					p := pull{Want: work.Want{Stream: []string{"", "a", "b"}[random.IntN(3)]}}
					if random.IntN(3) > 0 {
						p.Key = []byte(key())
					}
					p.ready, p.stop = r.Watch(p.Want)
					pulls = append(pulls, p)
				case n < 9 && len(leased) > 0:
					i := random.IntN(len(leased))
					_, _ = r.Settle(r.Context(), work.Settle{Verb: []work.Verb{work.Ack, work.Nack, work.Release}[n-6], IDs: []work.ID{leased[i].ID}})
					leased = slices.Delete(leased, i, i+1)
				default:
					time.Sleep(5 * time.Second)
				}
				for woken := true; woken; {
					woken = false
					pulls = slices.DeleteFunc(pulls, func(p pull) bool {
						if !fired(p.ready) {
							return false
						}
						tasks, _ := r.Take(r.Context(), work.Take{Want: p.Want, Max: 1})
						if woken, leased = true, append(leased, tasks...); len(tasks) > 0 {
							p.stop()
						}
						return len(tasks) > 0
					})
				}
				for _, p := range pulls {
					if tasks, _ := r.Take(r.Context(), work.Take{Want: p.Want, Max: 1}); len(tasks) > 0 {
						r.Fatalf("seed %d: a pull of stream %q, key %q was not woken for %s", seed, p.Stream, p.Key, tasks[0].Key)
					}
				}
			}
		})
	}
}

func TestAnOverrideOfMaxInFlightCountsTasksThatAlreadyRun(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.scan(0, "a1 a2 a3")
		r.scan(1, "a4 a5")
		first := r.expect(1, "a1")
		r.SetOverrides([]stored.Override{{Pattern: "a*", MaxInFlight: 2, Expires: time.Now().Add(time.Hour)}})
		r.expect(9, "a4")
		r.ack(first...)
		r.parts[1].Close()
		time.Sleep(tickEvery)
		r.expect(9, "a2 a3")
	})
}
