package kafkatest_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
)

func TestProduceHonoursPartitionsAcrossANewTopic(t *testing.T) {
	c := kafkatest.Shared(t)
	topic := c.Topic(t, 2, "retention.ms=600000")
	c.Produce(t, &kgo.Record{Topic: topic, Partition: 1}, &kgo.Record{Topic: topic, Partition: 1})
	c.DeleteTopic(t, topic)
	c.CreateTopic(t, topic, 3)
	c.Produce(t, &kgo.Record{Topic: topic, Partition: 1}, &kgo.Record{Topic: topic, Partition: 2})

	ends, err := c.Admin(t).ListEndOffsets(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	for partition, want := range []int64{0, 1, 1} {
		if got := ends[topic][int32(partition)].Offset; got != want {
			t.Errorf("partition %d ends at %d, want %d", partition, got, want)
		}
	}
}

func TestCommitted(t *testing.T) {
	c := kafkatest.Shared(t)
	topic, group := c.Topic(t, 2), c.Group(t)
	if got := c.Committed(t, group, topic); len(got) != 0 {
		t.Fatalf("a new group has commits: %v", got)
	}
	want := kadm.Offset{Topic: topic, Partition: 1, At: 7, LeaderEpoch: -1, Metadata: "note"}
	if err := c.Admin(t).CommitAllOffsets(t.Context(), group, kadm.OffsetsList{want}.Offsets()); err != nil {
		t.Fatal(err)
	}
	if got := c.Committed(t, group, topic); len(got) != 1 || got[1].At != want.At || got[1].Metadata != want.Metadata {
		t.Fatalf("got %v, want %v", got, want)
	}
}
