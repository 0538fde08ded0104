//go:build kafka

package throttle

import (
	"context"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

const (
	consumerByteRate  = "consumer_byte_rate"
	producerByteRate  = "producer_byte_rate"
	requestPercentage = "request_percentage"

	throttledSeconds = "keyfan_throttle_seconds_total"
	pacedSeconds     = "keyfan_paced_seconds_total"
	fetchRate        = "keyfan_fetch_rate_bytes"

	kB = 1000
	mB = 1000 * kB
)

func TestMain(m *testing.M) {
	kafkatest.RunAtOnce(32)
	m.Run()
}

// tenant is a group with a client id that no other test has.
type tenant struct {
	*rig.Group
	id string
	t  testing.TB
}

func newTenant(t testing.TB, partitions int) tenant {
	t.Helper()
	return tenant{rig.New(t, partitions), kafkatest.Name("client"), t}
}

// start keeps the usual session timeout, since throttles delay heartbeats too.
func (n tenant) start(args ...string) *rig.Sidecar {
	n.t.Helper()
	return n.Start(append([]string{"--client-id", n.id, "--session-timeout", "20s"}, args...)...)
}

// limit sets a quota until the test ends, and waits until the broker enforces it.
func (n tenant) limit(key string, value float64) {
	n.t.Helper()
	admin := n.Kafka.Admin(n.t)
	alter := func(op kadm.AlterClientQuotaOp) {
		ctx, cancel := context.WithTimeout(context.Background(), kafkatest.Patience)
		defer cancel()
		altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &n.id}}, Ops: []kadm.AlterClientQuotaOp{op},
		}})
		if err == nil {
			err = altered[0].Err
		}
		if err != nil {
			n.t.Fatalf("alter %s: %v", key, err)
		}
	}
	alter(kadm.AlterClientQuotaOp{Key: key, Value: value})
	n.t.Cleanup(func() { alter(kadm.AlterClientQuotaOp{Key: key, Remove: true}) })
	n.awaitQuotas()
}

// awaitQuotas relies on a broker taking in its metadata in order: a new topic
// comes after every change so far.
func (n tenant) awaitQuotas() { n.Kafka.Topic(n.t, 1) }

// load is uncompressed records with values of 1 kB.
type load struct {
	partition int32
	key       string
	bytes     int
	batch     int32 // bytes; 0 for 8 kB
	taskEvery int   // if not 0, one record in so many has the key "task"
}

// fill writes a load, and returns the number of its records.
func (n tenant) fill(l load) int {
	n.t.Helper()
	if l.batch == 0 {
		l.batch = 8 * kB
	}
	client := n.Kafka.Client(n.t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(l.batch))
	defer client.Close()
	var once sync.Once
	written := func(_ *kgo.Record, err error) {
		if err != nil {
			once.Do(func() { n.t.Errorf("produce: %v", err) })
		}
	}
	value, records := make([]byte, kB), l.bytes/kB
	for i := range value {
		value[i] = 'v'
	}
	for i := range records {
		key := l.key
		if l.taskEvery > 0 && i%l.taskEvery == 0 {
			key = "task"
		}
		client.Produce(n.t.Context(), &kgo.Record{Topic: n.Topic, Partition: l.partition, Key: []byte(key), Value: value}, written)
		if i%5000 == 4999 || i == records-1 {
			if err := client.Flush(n.t.Context()); err != nil {
				n.t.Fatal(err)
			}
		}
	}
	return records
}

// requireCalm fails the test if the sidecar has rejoined its group or has a problem.
func requireCalm(t testing.TB, s *rig.Sidecar, rebalances int64) {
	t.Helper()
	if self := s.Self(); self.Rebalances != rebalances || len(self.Problems) > 0 {
		t.Errorf("%d more rebalances, and the problems %q; a throttle should cause neither", self.Rebalances-rebalances, self.Problems)
	}
}

// requireOffsets fails the test unless the tasks are consecutive offsets from first on.
func requireOffsets(t testing.TB, tasks []rig.Task, first int) {
	t.Helper()
	for i, task := range tasks {
		if task.Offset != int64(first+i) || task.Attempt != 1 {
			t.Fatalf("task %d is %v, want the first attempt at offset %d", i, task, first+i)
		}
	}
}
