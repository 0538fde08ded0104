package wire

import (
	"context"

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
