//go:build kafka

package peers

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/rig"
)

func startMembers(g *rig.Group, n, partitions int, args ...string) (sidecars []*rig.Sidecar) {
	for range n {
		sidecars = append(sidecars, g.Start(args...))
	}
	g.WaitSettled(partitions, sidecars...)
	return sidecars
}

func TestOneKeyFillsItsConcurrencyAcrossPods(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	sidecars := startMembers(g, 4, 1, "--concurrency=8")
	g.Send(0, "key", numbers(24)...)

	seen := map[int64]bool{}
	for range 3 {
		running := make([][]rig.Task, len(sidecars))
		for i, s := range sidecars {
			running[i] = []rig.Task{s.Next(rig.Pull{}), s.Next(rig.Pull{})}
		}
		for _, s := range sidecars {
			s.None(100*time.Millisecond, rig.Pull{})
		}
		for i, s := range sidecars {
			s.Ack(running[i]...)
			seen[running[i][0].Offset], seen[running[i][1].Offset] = true, true
		}
	}
	if len(seen) != 24 {
		t.Errorf("%d of 24 tasks ran", len(seen))
	}
	g.WaitCommit(0, 24)
}

// BenchmarkOneKeyAcrossPods times 48 one-second tasks of one key with one
// sidecar and with four, each with two workers. Run it with -benchtime=1x.
func BenchmarkOneKeyAcrossPods(b *testing.B) {
	for b.Loop() {
		one, four := timeTasks(b, 1), timeTasks(b, 4)
		b.ReportMetric(one.Seconds(), "s/1-pod")
		b.ReportMetric(four.Seconds(), "s/4-pods")
		b.ReportMetric(one.Seconds()/four.Seconds(), "speed-up")
	}
}

func timeTasks(b *testing.B, pods int) time.Duration {
	const tasks = 48
	g := rig.New(b, 1)
	var left sync.WaitGroup
	left.Add(tasks)
	for _, s := range startMembers(g, pods, 1, "--concurrency=8") {
		for range 2 {
			w := newWorker(b, s)
			defer background(b, func(ctx context.Context) {
				for _, task := range w.pull(ctx, rig.Pull{}) {
					sleep(ctx, time.Second)
					w.must(ctx, "ack", task)
					left.Done()
				}
			})()
		}
	}
	began := time.Now()
	g.Send(0, "key", numbers(tasks)...)
	left.Wait()
	return time.Since(began)
}
