package wire_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/wire"
)

func TestAFetchKeepsTheOrderOfItsParts(t *testing.T) {
	t.Parallel()
	req := wire.Fetch{Parts: []wire.FetchPart{
		{Topic: "a", Partition: 2}, {Topic: "b", Partition: 0}, {Topic: "b", Partition: 1}, {Topic: "a", Partition: 0},
	}}.Request()
	var got []string
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			got = append(got, fmt.Sprint(topic.Topic, p.Partition))
		}
	}
	if want := []string{"a2", "b0", "b1", "a0"}; !slices.Equal(got, want) || len(req.Topics) != 3 {
		t.Errorf("got %v in %d topics, want %v in 3", got, len(req.Topics), want)
	}
}

func TestEveryFetchAllowsSomeSecondsAndOnlyAPollWaitsForRecords(t *testing.T) {
	t.Parallel()
	for poll, minBytes := range map[bool]int32{false: 0, true: 1} {
		if req := (wire.Fetch{Poll: poll}).Request(); req.MaxWaitMillis < 3000 || req.MinBytes != minBytes {
			t.Errorf("with poll %v it waits %d ms for %d bytes", poll, req.MaxWaitMillis, req.MinBytes)
		}
	}
}

func TestAReadAsksAgainForAnOffsetInsideTheLogThatIsCalledOutOfRange(t *testing.T) {
	f := newFake(t)
	c := open(t, f.config())
	check(t, c.Produce(ctx(t), "t", 0, one("a")))
	f.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{
			TopicID:    req.(*kmsg.FetchRequest).Topics[0].TopicID,
			Partitions: []kmsg.FetchResponseTopicPartition{{ErrorCode: int16(wire.OffsetOutOfRange)}},
		}}
		return resp, nil, true
	})
	if got := values(t, c, "t", 0); got != "a" {
		t.Errorf("got %q", got)
	}
}
