//go:build !kafka

package adopt

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// startLegacy runs the old group. Without Java, franz-go plays it.
func (g *guide) startLegacy(tr *traffic) (stop func()) {
	client := g.kafka.Client(g.t, kgo.ConsumerGroup("legacy"+g.suffix), kgo.ConsumeTopics(g.topic), kgo.DisableAutoCommit())
	stopPolling := background(g.t, func(ctx context.Context) {
		records := client.PollFetches(ctx).Records()
		for _, r := range records {
			tr.note("legacy", place{r.Partition, r.Offset})
		}
		if err := client.CommitRecords(context.WithoutCancel(ctx), records...); err != nil {
			g.t.Errorf("commit: %v", err)
		}
	})
	return func() {
		stopPolling()
		client.Close()
	}
}
