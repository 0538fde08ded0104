package wire_test

import (
	"fmt"
	"slices"
	"testing"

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
