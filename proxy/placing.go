package proxy

import (
	"context"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/commit"
	"github.com/keyfan/keyfan/proxy/internal/custody"
	"github.com/keyfan/keyfan/proxy/internal/dispatch"
	"github.com/keyfan/keyfan/proxy/internal/feed"
	"github.com/keyfan/keyfan/proxy/internal/placementwatch"
	"github.com/keyfan/keyfan/proxy/internal/reader"
	"github.com/keyfan/keyfan/proxy/internal/topicwatch"
)

// placing joins the watch that carries out Config.Partitioner to the sidecar's
// other parts. Without a watch it leaves them as they are.
type placing struct{ watch *placementwatch.Watch }

func (s *sidecar) openPlacing(patterns uint32) placing {
	cfg := s.cfg
	if cfg.Partitioner == "" {
		return placing{}
	}
	if cfg.Until != (Until{}) {
		cfg.Logger.Warn("--partitioner has no effect with --until: a replay reads every partition")
		return placing{}
	}
	rules, _ := cfg.placement() // Validate has passed
	return placing{placementwatch.New(placementwatch.Config{
		Config: rules, Kafka: s.control, Group: cfg.Group, Topic: cfg.Topic, Patterns: patterns, Trouble: s.trouble, Log: cfg.Logger,
		Spot: func(ctx context.Context, src feed.Source, spot reader.Spot) (reader.Spotted, error) {
			return s.reader.Spot(ctx, src, spot)
		},
	})}
}

func (p placing) run(ctx context.Context) {
	if p.watch != nil {
		p.watch.Run(ctx)
	}
}

func (p placing) describe(partitions []status.Partition) {
	if p.watch != nil {
		p.watch.Describe(partitions)
	}
}

func (p placing) busy(partitions int) []int32 {
	if p.watch == nil {
		return nil
	}
	return p.watch.Homes(partitions)
}

func (p placing) check(src feed.Source) (see func(key []byte), done func()) {
	if p.watch == nil {
		return nil, nil
	}
	return p.watch.Check(src)
}

func (p placing) open(src feed.Source, c *checkpoint.Checkpoint, served *dispatch.Partition) custody.Partition {
	if p.watch == nil {
		return served
	}
	return p.watch.Open(src, c, served)
}

func (p placing) checkpoints(plain commit.Checkpoints) commit.Checkpoints {
	if p.watch == nil {
		return plain
	}
	return placedCheckpoints{plain, p.watch}
}

func (p placing) follower(plain topicwatch.Follower) topicwatch.Follower {
	if p.watch == nil {
		return plain
	}
	return placedFollower{plain, p.watch}
}

// placedCheckpoints adds to each checkpoint what the watch knows.
type placedCheckpoints struct {
	commit.Checkpoints
	watch *placementwatch.Watch
}

func (c placedCheckpoints) Snapshots() []dispatch.Snapshot {
	snapshots := c.Checkpoints.Snapshots()
	for i := range snapshots {
		snapshots[i].Placement = c.watch.Placement(snapshots[i].Partition.Source)
	}
	return snapshots
}

// placedFollower shows the watch a topic before its partitions are opened.
type placedFollower struct {
	topicwatch.Follower
	watch *placementwatch.Watch
}

func (f placedFollower) Follow(ctx context.Context, topic wire.Topic) error {
	f.watch.SetTopic(topic)
	return f.Follower.Follow(ctx, topic)
}
