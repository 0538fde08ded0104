//go:build kafka

package isolation

import (
	"bytes"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/batch/batchtest"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/test/rig"
)

const expandedBatch = 1 * mib

// expansion fills 32 partitions with zstd batches that expand a thousandfold.
// A worker takes a task of each and stalls, and another waits for more, which
// makes the sidecar scan it all.
func expansion(t testing.TB, sc scale, batchesEach int) *rig.Sidecar {
	const partitions, recordsEach = 32, 16
	g := rig.New(t, partitions)
	b := batchtest.Batch{Codec: compress.Zstd}
	for i := range recordsEach {
		b.Records = append(b.Records, batch.Record{
			Offset: int64(i), Timestamp: time.Now().UnixMilli(), Key: []byte("key"), Value: bytes.Repeat([]byte("x"), expandedBatch/recordsEach),
		})
	}
	encoded := batchtest.Encode(b)
	if len(encoded)*1000 > expandedBatch {
		t.Fatalf("the batch has %d bytes, so it expands less than a thousandfold", len(encoded))
	}
	client, err := wire.New(wire.Config{Brokers: g.Kafka.Brokers})
	check(t, err)
	defer client.Close()
	topic, err := client.Topic(t.Context(), g.Topic)
	check(t, err)
	for i := range partitions * batchesEach {
		p := int32(i % partitions)
		resp, err := client.Do(t.Context(), topic.Partitions[p].Leader, &kmsg.ProduceRequest{
			Acks: -1, TimeoutMillis: 30_000,
			Topics: []kmsg.ProduceRequestTopic{{Topic: g.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p, Records: encoded}}}},
		})
		check(t, err)
		check(t, kerr.ErrorForCode(resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode))
	}

	s := g.StartWith(sc.options(""))
	rig.Eventually(t, "the buffer to fill", func() bool { return s.Self().BufferBytes > int64(sc.buffer)/2 })
	wantWithinBuffer(t, s, expandedBatch)
	s.Take(partitions, rig.Pull{})
	for p := range int32(partitions) {
		g.Send(p, liveKey, "value")
	}
	s.Take(partitions, rig.Pull{Key: liveKey})
	s.WaitMetric(float64(partitions*(batchesEach*recordsEach+1)), "keyfan_backlog_tasks")
	wantWithinBuffer(t, s, expandedBatch)
	return s
}

func TestBatchesThatExpandAThousandfoldStayWithinTheBuffer(t *testing.T) {
	t.Parallel()
	s := expansion(t, scale{buffer: 4 * mib}, 6) // 192 MiB in all
	if heap := s.Metric("go_memstats_heap_sys_bytes"); heap > (4+64)*mib {
		t.Errorf("the heap grew to %.0f MiB", heap/mib)
	}
}
