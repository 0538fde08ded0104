//go:build kafka

package core

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestConsumerOfTheNewProtocolIsLeftAlone(t *testing.T) {
	t.Parallel()
	leftAlone(t, "KIP-848", kgo.ServerSideBalancer())
}

func TestConsumersOfAnotherKindCannotJoinARunningGroup(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "value")
	s := g.Start()
	for _, kind := range []kgo.Opt{kgo.Balancers(kgo.RangeBalancer()), kgo.ServerSideBalancer()} {
		other := g.Kafka.Client(t, kind, kgo.ConsumerGroup(g.Name), kgo.ConsumeTopics(g.Topic))
		ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
		err := other.PollFetches(ctx).Err()
		cancel()
		other.Close()
		if !errors.Is(err, kerr.InconsistentGroupProtocol) && !errors.Is(err, kerr.GroupIDNotFound) {
			t.Fatalf("the other consumer got %v, want a refusal", err)
		}
	}
	expect(t, s, "value")
	equal(t, "rebalances", s.Self().Rebalances, 1)
}
