package custody

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/dispatch"
	"github.com/keyfan/keyfan/proxy/internal/feed"
)

const (
	// lookEvery is how often the topics are looked up when nothing asks for it.
	lookEvery = 5 * time.Second
	// lookGap is the least time between two look-ups.
	lookGap = 100 * time.Millisecond
	// lookTimeout lets a look-up that hangs on a dead broker be tried on another.
	lookTimeout = 10 * time.Second
)

// follow keeps the held partitions open, and routed to their leaders.
func (k *Keeper) follow(ctx context.Context) {
	for {
		wait := lookEvery
		if k.cfg.Until != (Until{}) {
			wait = lookEvery / 10
		}
		ends := time.Since(k.endsAt) >= lookEvery
		if ends {
			k.endsAt = time.Now()
		}
		for _, name := range []string{k.cfg.Topic, k.cfg.DeadLetterTopic} {
			if name == "" {
				continue
			}
			err := k.lookAt(ctx, name, ends)
			if k.cfg.Trouble.Note(ctx, "looking up topic "+name, err); err != nil {
				wait = lookEvery / 10
			}
		}
		k.checkFinished()
		if !wake.After(ctx, lookGap) {
			return
		}
		select {
		case <-ctx.Done():
		case <-k.cfg.Stale:
		case <-time.After(wait):
		}
	}
}

// lookAt brings the holdings of one topic in line with the cluster. With ends,
// it also asks how long their logs are, which a paused scan does not learn.
func (k *Keeper) lookAt(ctx context.Context, name string, ends bool) error {
	if !k.holds(name) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	topic, err := k.cfg.Client.Topic(ctx, name)
	if err != nil {
		return err
	}
	if old, known := k.topicIDs[name]; !known || old != topic.ID {
		k.meet(ctx, topic, known)
	}
	var unopened []*holding
	k.eachHolding(topic, func(h *holding) {
		if h.open != nil && h.open.TopicID != topic.ID {
			k.close([]*dispatch.Partition{h.open})
			h.open = nil
		}
		if h.open == nil {
			unopened = append(unopened, h)
		} else {
			k.cfg.Reader.Route(h.open, topic.Partitions[h.Partition.Partition])
		}
	})
	if err := k.findStops(ctx, topic); err != nil {
		return err
	}
	if len(unopened) > 0 {
		if err := k.open(ctx, topic, unopened); err != nil {
			return err
		}
	}
	if ends || len(unopened) > 0 {
		k.refreshEnds(ctx, topic)
	}
	return nil
}

func (k *Keeper) holds(topic string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for p := range k.held {
		if p.Topic == topic {
			return true
		}
	}
	return false
}

// eachHolding visits, under the lock, the held partitions that a topic has.
func (k *Keeper) eachHolding(topic wire.Topic, visit func(*holding)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for p, h := range k.held {
		if p.Topic == topic.Name && int(p.Partition) < len(topic.Partitions) {
			visit(h)
		}
	}
}

// meet takes note of a topic that is seen for the first time, or made anew.
func (k *Keeper) meet(ctx context.Context, topic wire.Topic, anew bool) {
	k.topicIDs[topic.Name] = topic.ID
	if anew {
		delete(k.stops, topic.Name)
		k.cfg.Log.Error("the topic was deleted and made anew: its unfinished tasks are lost, and the new one is read from its start", "topic", topic.Name)
	}
	if topic.Name != k.cfg.Topic {
		return
	}
	if config, err := k.cfg.Client.TopicConfig(ctx, topic.Name, "cleanup.policy"); err != nil {
		k.cfg.Log.Info("cannot tell whether the topic is compacted", "topic", topic.Name, "error", err)
	} else if strings.Contains(config["cleanup.policy"], "compact") {
		k.cfg.Log.Warn("the topic is compacted: Kafka may remove an unfinished task, unseen, once a later record has the same key", "topic", topic.Name)
	}
}

func (k *Keeper) refreshEnds(ctx context.Context, topic wire.Topic) {
	open := map[int32]*dispatch.Partition{}
	var led []int32
	k.eachHolding(topic, func(h *holding) {
		if h.open != nil && topic.Partitions[h.open.Index].Leader >= 0 {
			open[h.open.Index], led = h.open, append(led, h.open.Index)
		}
	})
	if len(led) == 0 {
		return
	}
	// These are for gauges only, so they must not delay following a leader. A
	// throttle may take the first second.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	ends, _ := k.cfg.Client.Offsets(ctx, topic, wire.Latest, led...)
	for index, end := range ends {
		open[index].SetEnd(end)
	}
}

// open reads the checkpoints of newly held partitions, and starts to serve them.
func (k *Keeper) open(ctx context.Context, topic wire.Topic, holdings []*holding) error {
	commits, err := k.cfg.Client.Committed(ctx, k.cfg.Group, topic.Name)
	if err != nil {
		return err
	}
	k.loadOverrides(ctx) // so that a restart lets no paused task slip out
	var fresh []*holding
	var indexes []int32
	for _, h := range holdings {
		index := h.Partition.Partition
		if commit, ok := commits[index]; ok {
			if c, usable := k.resume(topic, commit); usable {
				k.serve(topic, h, &c, commit.Offset)
				continue
			}
		}
		if topic.Partitions[index].Leader < 0 {
			err = fmt.Errorf("partition %d: %w", index, wire.LeaderNotAvailable)
			continue
		}
		fresh, indexes = append(fresh, h), append(indexes, index)
	}
	if len(fresh) == 0 {
		return err
	}
	// --start has been committed before joining, so a partition without a commit
	// is new, and nothing on it may be missed.
	starts, failure := k.cfg.Client.Offsets(ctx, topic, wire.Earliest, indexes...)
	if failure != nil {
		return failure
	}
	for _, h := range fresh {
		c := k.bare(topic, starts[h.Partition.Partition])
		k.serve(topic, h, &c, -1)
	}
	return err
}

// bare is the checkpoint that has everything from an offset on unfinished.
func (k *Keeper) bare(topic wire.Topic, offset int64) checkpoint.Checkpoint {
	return checkpoint.Checkpoint{Topic: topic.ID, Epoch: -1, Patterns: k.cfg.Patterns, Frontier: offset}
}

// resume turns a commit into a checkpoint, unless it is for a former topic of this name.
func (k *Keeper) resume(topic wire.Topic, commit wire.Commit) (c checkpoint.Checkpoint, usable bool) {
	log := k.cfg.Log.With("topic", topic.Name, "partition", commit.Partition)
	c, err := checkpoint.Decode(commit.Offset, commit.Metadata)
	switch {
	case err != nil:
		if commit.Metadata != "" || !errors.Is(err, checkpoint.ErrForeign) {
			log.Warn("resuming at the committed offset, without its metadata", "offset", commit.Offset, "reason", err)
		}
		c = k.bare(topic, commit.Offset)
		if commit.Epoch <= topic.Partitions[commit.Partition].Epoch && commit.Epoch > 0 { // some clients always send 0
			c.Epoch = commit.Epoch
		}
	case c.Topic != topic.ID && c.Topic != [16]byte{}:
		log.Warn("the commit is for a former topic of this name; reading this one from its start")
		return c, false
	case c.Patterns != k.cfg.Patterns:
		log.Warn("the group's patterns have changed: keys that are new to it start at the frontier, and their earlier records are not delivered",
			"frontier", c.Frontier)
	}
	c.Topic = topic.ID
	return c, true
}

func (k *Keeper) serve(topic wire.Topic, h *holding, c *checkpoint.Checkpoint, committed int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.held[h.Partition] != h {
		return // it has been another's since the checkpoint was read
	}
	index := h.Partition.Partition
	h.open = k.cfg.Dispatcher.Open(feed.Source{
		Topic: topic.Name, TopicID: topic.ID, Index: index, Redriven: topic.Name != k.cfg.Topic,
	}, c, committed)
	k.applyStop(h.open)
	k.cfg.Reader.Route(h.open, topic.Partitions[index])
	h.open.Log.Debug("partition open", "offset", c.Offset(), "frontier", c.Frontier, "entries", len(c.Entries))
}
