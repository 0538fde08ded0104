package reader

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/backpressure"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/wake"
)

// usable reports whether a target has a reply to scan, and otherwise deals with
// the reason. err is the whole fetch's.
func (b *broker) usable(ctx context.Context, read backpressure.Read, t *target, err error) bool {
	if err == nil && t.reply == nil {
		return false // throttled
	}
	if err == nil {
		err = wire.Needs(wire.Code(t.reply.ErrorCode), "Read", "topic", t.Topic)
	}
	if err == nil {
		if t.tasks.SetEnd(t.reply.LastStableOffset); t.whole == 0 && t.from.Offset >= t.reply.LastStableOffset {
			b.note(ctx, read, t, nil)
		}
		return true
	}
	if errors.Is(err, wire.OffsetOutOfRange) {
		err = b.outOfRange(ctx, t)
	}
	b.note(ctx, read, t, err)
	return false
}

// note records how a read of a partition went, and delays the next after a failure.
func (b *broker) note(ctx context.Context, read backpressure.Read, t *target, err error) {
	var (
		unreadable *batch.Error
		code       wire.Error
		stopped    string
		delay      = 500 * time.Millisecond
	)
	switch {
	case err == nil:
	case errors.As(err, &unreadable):
		stopped, delay = err.Error(), 10*time.Second
	case errors.As(err, &code) && code.Retriable():
		delay = lookAgain
		fallthrough
	default:
		wake.Signal(b.cfg.Stale)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	since := &t.failingSince[read]
	if err == nil && since.IsZero() || b.parts[t.Source] != t.part {
		return
	}
	if err == nil {
		if *since = (time.Time{}); t.failingSince != [2]time.Time{} {
			return
		}
	} else {
		now := time.Now()
		if t.retryAt[read] = now.Add(delay); since.IsZero() {
			*since = now
		}
		if delay == lookAgain && now.Sub(*since) < 3*time.Second {
			return // a leader's move is no problem
		}
	}
	t.tasks.SetStopped(stopped)
	b.cfg.Trouble.Note(ctx, t.activity, err)
}

// outOfRange deals with an offset that the log does not have.
func (b *broker) outOfRange(ctx context.Context, t *target) error {
	if t.from.Epoch > t.epoch {
		return wire.UnknownLeaderEpoch // this broker is an old leader
	}
	topic, err := b.cfg.Control.Topic(ctx, t.Topic)
	if err != nil {
		return err
	}
	if topic.ID != t.TopicID {
		return wire.UnknownTopicID
	}
	starts, err := b.cfg.Control.Offsets(ctx, topic, wire.Earliest, t.Index)
	if err != nil {
		return err
	}
	if start := starts[t.Index]; t.from.Offset < start {
		t.tasks.Deleted(start)
	} else {
		// Past the end, and no leader epoch says since when: any of it may have changed.
		t.tasks.Truncate(start)
	}
	return nil
}

// verify asks a new leader whether its log still holds all that was scanned,
// and cuts the ledger back if not. It reports whether the partition may be read.
func (b *broker) verify(ctx context.Context, t *target) bool {
	t.tasks.Fence()
	if at, _ := t.tasks.Frontier(); at.Epoch >= 0 && at.Epoch < t.epoch {
		end, err := b.endOfEpoch(ctx, t, at.Epoch)
		if err != nil {
			b.note(ctx, backpressure.Scan, t, wire.Needs(err, "Read", "topic", t.Topic))
			return false
		}
		if end >= 0 && end < at.Offset {
			t.tasks.Truncate(end)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t.part.verified = t.epoch
	return true
}

// endOfEpoch is the offset at which a leader epoch ends in the log, or -1.
func (b *broker) endOfEpoch(ctx context.Context, t *target, epoch int32) (int64, error) {
	asked := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
	asked.Partition, asked.CurrentLeaderEpoch, asked.LeaderEpoch = t.Index, t.epoch, epoch
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	req.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: t.Topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{asked}}}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	reply, err := b.cfg.Control.Do(ctx, b.id, req)
	if err != nil {
		return 0, err
	}
	resp, _ := reply.(*kmsg.OffsetForLeaderEpochResponse)
	if resp == nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return 0, errors.New("the broker left the partition out of its reply about leader epochs")
	}
	p := resp.Topics[0].Partitions[0]
	return p.EndOffset, wire.Code(p.ErrorCode)
}
