//go:build kafka

package reading

import (
	"crypto/rand"
	"encoding/base64"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/rig"
)

const recordSize = 8000

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noise is text that does not compress.
func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.Read(b) // it never fails
	return base64.StdEncoding.EncodeToString(b)[:size]
}

// flood writes n records of one key to a partition, in small batches.
func flood(t *testing.T, g *rig.Group, topic string, partition int32, key string, n int) {
	t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Key: []byte(key), Value: []byte(noise(recordSize))}
	}
	client := g.Kafka.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(4*recordSize+1000))
	defer client.Close()
	check(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

// finishNext requires the next task to have a value, and acks it.
func finishNext(t *testing.T, s *rig.Sidecar, value string) {
	t.Helper()
	task := s.Next(rig.Pull{})
	if task.Value != value {
		t.Fatalf("got %v with the value %.20q, want %.20q", task, task.Value, value)
	}
	s.Ack(task)
}
