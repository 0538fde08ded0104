//go:build kafka

package adopt

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/workload"
	"github.com/keyfan/keyfan/test/rig"
)

const cleanupEvery = 25

// place names a record.
type place struct {
	partition int32
	offset    int64
}

// traffic produces the kubernetes workload, and notes who processes each record.
type traffic struct {
	t      *testing.T
	topic  string
	client *kgo.Client

	mu        sync.Mutex
	produced  []*kgo.Record
	processed map[place][]string
	counts    map[string]int
}

func (g *guide) traffic() *traffic {
	client := g.kafka.Client(g.t, kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(2048), kgo.ProducerBatchCompression(kgo.NoCompression()))
	return &traffic{t: g.t, topic: g.topic, client: client, processed: map[place][]string{}, counts: map[string]int{}}
}

// produce writes n more records. A nil stamp leaves them the present time.
func (tr *traffic) produce(n int, stamp func(i int) time.Time) {
	tr.mu.Lock()
	first := len(tr.produced)
	for i := range n {
		key, value := workload.Record(first+i, cleanupEvery)
		r := &kgo.Record{Topic: tr.topic, Key: []byte(key), Value: value}
		if stamp != nil {
			r.Timestamp = stamp(i)
		}
		tr.produced = append(tr.produced, r)
	}
	records := tr.produced[first:]
	tr.mu.Unlock()
	if err := tr.client.ProduceSync(context.Background(), records...).FirstErr(); err != nil {
		tr.t.Errorf("produce: %v", err)
	}
}

// around stamps records within 3 ms of a time, out of order, some exactly at it.
func around(at time.Time) func(int) time.Time {
	return func(i int) time.Time { return at.Add(time.Duration(i*5%7-3) * time.Millisecond) }
}

// background repeats a step until the test ends or stop is called.
func background(t *testing.T, step func(context.Context)) (stop func()) {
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

// keepProducing writes about 100 records a second.
func (tr *traffic) keepProducing() (stop func()) {
	return background(tr.t, func(context.Context) {
		tr.produce(5, nil)
		time.Sleep(50 * time.Millisecond)
	})
}

// work runs a worker that outlasts restarts of its sidecar.
func (tr *traffic) work(group string, s *rig.Sidecar) {
	pull := rig.Pull{Max: 100, Wait: "5s"}
	background(tr.t, func(ctx context.Context) {
		reply, err := s.TryPull(ctx, pull)
		if err == nil {
			pull.Ack = rig.IDs(reply.Tasks)
		}
		for _, task := range reply.Tasks {
			tr.note(group, place{task.Partition, task.Offset})
		}
		if len(reply.Tasks) == 0 {
			time.Sleep(20 * time.Millisecond)
		}
	})
}

func (tr *traffic) note(group string, p place) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.processed[p] = append(tr.processed[p], group)
	tr.counts[group]++
}

func (tr *traffic) count(group string) int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.counts[group]
}

func (tr *traffic) await(group string, n int) {
	tr.t.Helper()
	rig.Eventually(tr.t, "work by group "+group, func() bool { return tr.count(group) >= n })
}

// requireOnce requires that each record was processed once, by the group that
// due names, and where that is empty by none.
func (tr *traffic) requireOnce(due func(*kgo.Record) string) {
	tr.t.Helper()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, r := range tr.produced {
		var want []string
		if group := due(r); group != "" {
			want = []string{group}
		}
		if got := tr.processed[place{r.Partition, r.Offset}]; !slices.Equal(got, want) {
			tr.t.Fatalf("%s at %d/%d, stamped %v, was processed by %q, want %q", r.Key, r.Partition, r.Offset, r.Timestamp, got, want)
		}
	}
	tr.t.Logf("of %d records: %v", len(tr.produced), tr.counts)
}
