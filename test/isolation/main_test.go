// Package isolation tests, end to end, that no key holds up another, and the
// tools with which an operator frees a stuck key. The scenarios run small as
// tests, and at full size as the benchmarks of `make bench-isolation`.
package isolation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestMain(m *testing.M) {
	kafkatest.RunAtOnce(6)
	os.Exit(m.Run())
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

// liveKey is the healthy key of every scenario.
const liveKey = "live"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// workload writes to a topic, and checks what comes out for one group. Each
// value begins with its place among the records of its key.
type workload struct {
	*rig.Group
	*topicLog
	t        testing.TB
	written  map[string]int
	finished map[string]int
	liveKey  string   // this group's healthy key
	foreign  []string // those of the groups that had the topic before it
}

// topicLog is what the groups of one topic share.
type topicLog struct {
	producer *kgo.Client
	ends     []int64 // by partition
	liveKeys []string
	logBytes atomic.Int64
	failure  atomic.Pointer[error]
	padding  []byte
}

func newWorkload(t testing.TB) *workload {
	t.Helper()
	return newWorkloadOn(t, 1)
}

func newWorkloadOn(t testing.TB, partitions int) *workload {
	t.Helper()
	w := &workload{
		Group: rig.New(t, partitions), topicLog: &topicLog{ends: make([]int64, partitions)},
		t: t, written: map[string]int{}, finished: map[string]int{}, liveKey: liveKey,
	}
	w.producer = w.Kafka.Client(t, kgo.WithHooks(w.topicLog), kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64*kib), kgo.MaxBufferedBytes(8*mib))
	random := rand.New(rand.NewPCG(1, 2))
	for range 32 * kib {
		w.padding = append(w.padding, byte('a'+random.IntN(26)))
	}
	return w
}

// again is a new group that has all of w's records before it, so that a backlog
// is written once for several runs. They must follow each other.
func (w *workload) again(t testing.TB) *workload {
	next := &workload{
		Group: w.AnotherFor(t), topicLog: w.topicLog, t: t, written: maps.Clone(w.written), finished: map[string]int{},
		liveKey: fmt.Sprint(liveKey, "-", len(w.liveKeys)), foreign: w.liveKeys,
	}
	w.liveKeys = append(w.liveKeys, next.liveKey)
	return next
}

// OnProduceBatchWritten is a hook of the producer.
func (l *topicLog) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.ProduceBatchMetrics) {
	const batchHeader = 61
	l.logBytes.Add(int64(batchHeader + m.CompressedBytes))
}

// write queues a record for partition 0, with a value of the given size.
func (w *workload) write(key string, size int) { w.writeTo(0, key, size) }

func (w *workload) writeTo(partition int, key string, size int) {
	value := append(strconv.AppendInt(make([]byte, 0, size), int64(w.written[key]), 10), ' ')
	value = append(value, w.padding[:size-len(value)]...)
	w.written[key]++
	w.ends[partition]++
	record := &kgo.Record{Topic: w.Topic, Partition: int32(partition), Key: []byte(key), Value: value}
	w.producer.Produce(context.Background(), record, func(_ *kgo.Record, err error) {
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

// place is a task's place among the records of its key, or -1 if its value is damaged.
func (l *topicLog) place(task rig.Task) int {
	number, rest, _ := strings.Cut(task.Value, " ")
	place, err := strconv.Atoi(number)
	if err != nil || len(rest) > len(l.padding) || rest != string(l.padding[:len(rest)]) {
		return -1
	}
	return place
}

// got requires that each task is whole, and the next of its key: so none is
// lost, repeated or out of order.
func (w *workload) got(tasks ...rig.Task) {
	w.t.Helper()
	for _, task := range tasks {
		if place, want := w.place(task), w.finished[task.Key]; place != want {
			w.t.Fatalf("%v is number %d of its key, want number %d with its bytes intact", task, place, want)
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

func (w *workload) end() int64 { return w.ends[0] }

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
