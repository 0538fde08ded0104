//go:build kafka

package peers

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/rig"
)

func TestRollingRestartRepeatsNothing(t *testing.T) {
	t.Parallel()
	const partitions, keys = 6, 24
	g := rig.New(t, partitions)
	sidecars := startMembers(g, 3, partitions)

	var mu sync.Mutex
	next := map[string]int{} // the value that each key's next task must have
	done := 0
	progress := func() int { mu.Lock(); defer mu.Unlock(); return done }
	for _, s := range sidecars {
		for range 3 {
			w := newWorker(t, s)
			background(t, func(ctx context.Context) {
				for _, task := range w.pull(ctx, rig.Pull{}) {
					mu.Lock()
					if task.Value != fmt.Sprint(next[task.Key]) || task.Attempt != 1 {
						t.Errorf("%v has value %s, want %d", task, task.Value, next[task.Key])
					}
					next[task.Key]++
					done++
					mu.Unlock()
					sleep(ctx, 20*time.Millisecond)
					w.must(ctx, "ack", task)
				}
			})
		}
	}
	producer, rounds := g.Kafka.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())), 0
	stopProducing := background(t, func(ctx context.Context) {
		var records []*kgo.Record
		for key := range keys {
			records = append(records, g.Record(int32(key%partitions), fmt.Sprint(key), fmt.Sprint(rounds)))
		}
		if err := producer.ProduceSync(context.WithoutCancel(ctx), records...).FirstErr(); err != nil {
			t.Error(err)
		}
		rounds++
		sleep(ctx, 150*time.Millisecond)
	})

	for _, s := range sidecars {
		before := progress()
		rig.Eventually(t, "tasks to flow", func() bool { return progress() > before+2*keys })
		s.Restart()
		g.WaitSettled(partitions, sidecars...)
	}
	stopProducing()
	for partition := range int32(partitions) {
		g.WaitCommit(partition, int64(rounds*keys/partitions))
	}
	if progress() != rounds*keys {
		t.Errorf("%d deliveries of %d tasks", progress(), rounds*keys)
	}
}

// A stopped member holds a rebalance open, so tasks that flow meanwhile show
// without a stopwatch that a rebalance pauses nothing.
func TestPartitionsThatStayNeverPause(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 3)
	patient := []string{"--session-timeout=30s"}
	sidecars := startMembers(g, 2, 3, patient...)
	staying, slow := sidecars[0], sidecars[1]
	kept := owned(staying)[0]

	slow.Signal(syscall.SIGSTOP)
	joiner := rig.Start(t, rig.Options{Env: g.Env(), Args: patient})
	admin := g.Kafka.Admin(t)
	rebalancing := func() bool {
		groups, err := admin.DescribeGroups(t.Context(), g.Name)
		return err == nil && groups[g.Name].State == "PreparingRebalance"
	}
	rig.Eventually(t, "a rebalance", rebalancing)
	rig.Eventually(t, "the member to rejoin", func() bool { return staying.Self().State == status.Rebalancing })
	g.Send(kept, "key", numbers(20)...)
	staying.Finish(20, rig.Pull{})
	g.WaitCommit(kept, 20)
	if !rebalancing() {
		t.Error("the tasks were only finished after the rebalance")
	}
	slow.Signal(syscall.SIGCONT)
	g.WaitSettled(3, staying, slow, joiner)
}
