// Package isolation tests, end to end, that no key holds up another, and the
// tools with which an operator frees a stuck key. The scenarios run small as
// tests, and at full size as the benchmarks of `make bench-isolation`.
package isolation

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/rig"
)

func TestMain(m *testing.M) {
	// Most of these tests wait on leases and polls, not on the CPU.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// workload writes to partition 0 of a topic, and checks what comes out. Each
// value begins with its place among the records of its key.
type workload struct {
	*rig.Group
	t        testing.TB
	producer *kgo.Client
	written  map[string]int
	finished map[string]int
	logBytes atomic.Int64
	failure  atomic.Pointer[error]
	padding  []byte
}

func newWorkload(t testing.TB) *workload {
	t.Helper()
	w := &workload{Group: rig.New(t, 1), t: t, written: map[string]int{}, finished: map[string]int{}}
	w.producer = w.Kafka.Client(t, kgo.WithHooks(w), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64*kib), kgo.MaxBufferedBytes(8*mib))
	random := rand.New(rand.NewPCG(1, 2))
	for range 32 * kib {
		w.padding = append(w.padding, byte('a'+random.IntN(26)))
	}
	return w
}

// OnProduceBatchWritten is a hook of the producer.
func (w *workload) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.ProduceBatchMetrics) {
	const batchHeader = 61
	w.logBytes.Add(int64(batchHeader + m.CompressedBytes))
}

// write queues a record with a value of the given size.
func (w *workload) write(key string, size int) {
	value := append(strconv.AppendInt(make([]byte, 0, size), int64(w.written[key]), 10), ' ')
	value = append(value, w.padding[:size-len(value)]...)
	w.written[key]++
	w.producer.Produce(context.Background(), &kgo.Record{Topic: w.Topic, Key: []byte(key), Value: value}, func(_ *kgo.Record, err error) {
		if err != nil {
			w.failure.Store(&err)
		}
	})
}

func (w *workload) flush() {
	w.t.Helper()
	check(w.t, w.producer.Flush(w.t.Context()))
	if err := w.failure.Load(); err != nil {
		w.t.Fatal(*err)
	}
}

// got requires that each task is whole, and the next of its key: so none is
// lost, repeated or out of order.
func (w *workload) got(tasks ...rig.Task) {
	w.t.Helper()
	for _, task := range tasks {
		place, rest, _ := bytes.Cut([]byte(task.Value), []byte(" "))
		if want := strconv.Itoa(w.finished[task.Key]); string(place) != want || !bytes.HasPrefix(w.padding, rest) {
			w.t.Fatalf("%v is number %s of its key, want number %s with its bytes intact", task, place, want)
		}
		w.finished[task.Key]++
	}
}

// finish pulls, checks and acks n tasks.
func (w *workload) finish(s *rig.Sidecar, n int, p rig.Pull) {
	w.t.Helper()
	for ; n > 0; n -= 10000 {
		w.got(s.Finish(min(n, 10000), p)...)
	}
}

// left counts the records that have not come out.
func (w *workload) left() (n int) {
	for key, written := range w.written {
		n += written - w.finished[key]
	}
	return n
}

func (w *workload) end() (offset int64) {
	for _, n := range w.written {
		offset += int64(n)
	}
	return offset
}

// finishAll finishes what is left, and requires that the group's commit reaches the end.
func (w *workload) finishAll(s *rig.Sidecar) {
	w.t.Helper()
	w.finish(s, w.left(), rig.Pull{})
	w.WaitCommit(0, w.end())
	s.WaitMetric(0, "keyfan_backlog_tasks")
}

// reads is how many times over a sidecar has read the log.
func (w *workload) reads(s *rig.Sidecar) float64 {
	w.t.Helper()
	return s.Metric("keyfan_fetch_bytes_total") / float64(w.logBytes.Load())
}

func numbered(prefix string, i int) string { return fmt.Sprintf("%s%07d", prefix, i) }
