package wire

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The two ends of a partition, for Offsets.
const (
	Earliest int64 = -2
	Latest   int64 = -1
)

const readCommitted = 1

// Offsets finds, per partition, an end or the first record stamped at or after
// a time in Unix milliseconds. Latest is the last stable offset, and a time
// past the last record gives that too. No partitions means all of them.
func (c *Client) Offsets(ctx context.Context, t Topic, at int64, partitions ...int32) (map[int32]int64, error) {
	if len(partitions) == 0 {
		for p := range t.Partitions {
			partitions = append(partitions, int32(p))
		}
	}
	// The end comes first: asked afterwards, it could lie past a record that
	// arrived in between.
	var ends map[int32]int64
	if at >= 0 {
		var err error
		if ends, err = c.Offsets(ctx, t, Latest, partitions...); err != nil {
			return nil, err
		}
	}
	offsets := make(map[int32]int64, len(partitions))
	stale := false
	err := c.retry(ctx, func() (err error) {
		if stale {
			if t, err = c.topic(ctx, t.Name); err != nil {
				return err
			}
		}
		stale = true
		return c.listOffsets(ctx, t, at, partitions, offsets)
	})
	if err != nil {
		return nil, err
	}
	for p, end := range ends {
		if offsets[p] < 0 {
			offsets[p] = end
		}
	}
	return offsets, nil
}

// OffsetFinder is a Client.
type OffsetFinder interface {
	Offsets(ctx context.Context, t Topic, at int64, partitions ...int32) (map[int32]int64, error)
}

// ConfirmOutOfRange asks a partition's leader whether an offset that a fetch was
// refused for does lie outside the log, and if so returns the log's start. A
// broker gives that refusal for offsets inside the log too, as when it cannot
// find a remote segment. Then the error is a retriable OffsetNotAvailable.
func ConfirmOutOfRange(ctx context.Context, c OffsetFinder, t Topic, partition int32, offset int64) (start int64, err error) {
	starts, err := c.Offsets(ctx, t, Earliest, partition)
	if start = starts[partition]; err != nil || offset < start {
		return start, err
	}
	ends, err := c.Offsets(ctx, t, Latest, partition)
	if end := ends[partition]; err == nil && offset <= end {
		err = fmt.Errorf("the broker calls offset %d out of range, though its log runs from %d to %d: see the broker's log, and its remote storage if it has any: %w",
			offset, start, end, OffsetNotAvailable)
	}
	return start, err
}

// listOffsets adds the partitions that found lacks, with one request a leader.
func (c *Client) listOffsets(ctx context.Context, t Topic, at int64, partitions []int32, found map[int32]int64) error {
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, p := range partitions {
		if _, ok := found[p]; ok {
			continue
		}
		leader, err := t.leader(p)
		if err != nil {
			return err
		}
		byLeader[leader] = append(byLeader[leader], kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: at})
	}
	for leader, asked := range byLeader {
		r, err := c.Do(ctx, leader, &kmsg.ListOffsetsRequest{
			ReplicaID: -1, IsolationLevel: readCommitted,
			Topics: []kmsg.ListOffsetsRequestTopic{{Topic: t.Name, Partitions: asked}},
		})
		if err != nil {
			return err
		}
		topics := r.(*kmsg.ListOffsetsResponse).Topics
		if len(topics) != 1 || len(topics[0].Partitions) != len(asked) {
			return incomplete(r)
		}
		for _, p := range topics[0].Partitions {
			if err := Code(p.ErrorCode); err != nil {
				return partitionError(err, "Describe", t.Name, p.Partition)
			}
			found[p.Partition] = p.Offset
		}
	}
	return nil
}
