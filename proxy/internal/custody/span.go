package custody

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/dispatch"
)

// Start is where a new group begins. The zero Start is the earliest offset.
type Start struct {
	Latest bool
	Time   time.Time
	Group  string // that group's committed offsets
}

// Until is where a replay ends. The zero Until is never.
type Until struct {
	Now  bool // the ends of the logs when they are first looked at
	Time time.Time
}

var errNoOffsets = errors.New("it has no committed offsets on the topic")

// Seed commits a new group's start for all partitions. It runs before the member
// joins, since Kafka takes such a commit only while the group is empty: so no
// member's progress is ever overwritten. It waits for the cluster, and fails
// only if ctx ends or the start cannot be had.
func (k *Keeper) Seed(ctx context.Context) error {
	start := k.cfg.Start
	for start != (Start{}) {
		err := k.seed(ctx, start)
		if errors.Is(err, errNoOffsets) {
			return err
		}
		if errors.Is(err, wire.UnknownTopicOrPartition) && start.Latest {
			start = Start{Time: time.UnixMilli(0)} // all that it will hold is later than now
		}
		if k.cfg.Trouble.Note(ctx, "choosing where to start", err); err == nil || !wake.After(ctx, time.Second/2) {
			break
		}
	}
	return ctx.Err()
}

func (k *Keeper) seed(ctx context.Context, start Start) error {
	client := k.cfg.Client
	topic, err := client.Topic(ctx, k.cfg.Topic)
	if err != nil {
		return err
	}
	if own, err := client.Committed(ctx, k.cfg.Group, topic.Name); err != nil || len(own) > 0 {
		return err
	}
	offsets, err := k.startOffsets(ctx, topic, start)
	if err != nil {
		return err
	}
	var commits []wire.Commit
	for index, offset := range offsets {
		commits = append(commits, wire.Commit{Topic: topic.Name, Partition: index, Offset: offset, Epoch: -1})
	}
	err = client.CommitMemberless(ctx, k.cfg.Group, commits)
	if errors.Is(err, wire.UnknownMemberID) || errors.Is(err, wire.IllegalGeneration) {
		err = fmt.Errorf("group %q has other consumers, and no offsets on this topic; waiting for them to commit or leave: %w", k.cfg.Group, err)
	}
	return err
}

func (k *Keeper) startOffsets(ctx context.Context, topic wire.Topic, start Start) (map[int32]int64, error) {
	switch {
	case start.Latest:
		return k.cfg.Client.Offsets(ctx, topic, wire.Latest)
	case start.Group == "":
		return k.cfg.Client.Offsets(ctx, topic, max(start.Time.UnixMilli(), 0))
	}
	commits, err := k.cfg.Client.Committed(ctx, start.Group, topic.Name)
	if err == nil && len(commits) == 0 {
		err = fmt.Errorf("cannot start from group %q: %w %q; check its name", start.Group, errNoOffsets, topic.Name)
	}
	offsets := map[int32]int64{}
	for index, commit := range commits {
		offsets[index] = commit.Offset
	}
	return offsets, err
}

// findStops fixes the offsets at which a replay ends, once its time has come.
func (k *Keeper) findStops(ctx context.Context, topic wire.Topic) error {
	until := k.cfg.Until
	if until == (Until{}) || k.stops[topic.Name] != nil || time.Now().Before(until.Time) {
		return nil
	}
	at := wire.Latest
	if !until.Now && topic.Name == k.cfg.Topic {
		at = max(until.Time.UnixMilli(), 0)
	}
	stops, err := k.cfg.Client.Offsets(ctx, topic, at)
	if err != nil {
		return err
	}
	k.stops[topic.Name] = stops
	k.eachHolding(topic, func(h *holding) {
		if h.open != nil {
			k.applyStop(h.open)
		}
	})
	return nil
}

func (k *Keeper) applyStop(p *dispatch.Partition) {
	switch stops := k.stops[p.Topic]; {
	case stops != nil:
		p.StopAt(stops[p.Index], math.MaxInt64) // a partition added since stops at 0
	case !k.cfg.Until.Time.IsZero():
		p.StopAt(math.MaxInt64, k.cfg.Until.Time.UnixMilli())
	}
}

// Finished is closed when a replay has finished all tasks of this member's partitions.
func (k *Keeper) Finished() <-chan struct{} { return k.finished }

func (k *Keeper) checkFinished() {
	k.mu.Lock()
	defer k.mu.Unlock()
	// A member that holds nothing stays, to work for the others and to succeed them.
	if k.cfg.Until == (Until{}) || len(k.held) == 0 || k.isFinished {
		return
	}
	for _, h := range k.held {
		if h.open == nil || !h.open.Done() {
			return
		}
	}
	k.isFinished = true
	close(k.finished)
}
