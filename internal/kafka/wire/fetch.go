package wire

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/batch"
)

// FetchWait is the time that every fetch allows the broker. Kafka 3.6 and 3.7
// also take it as the deadline of a read from tiered storage, and a read that
// they break off can fail other consumers' too.
const FetchWait = 5 * time.Second

// Fetch describes one fetch of committed records. All of keyfan's fetch
// requests are built from one.
type Fetch struct {
	// Parts keep their order. A broker fills its reply from the front, so the
	// order decides which partitions get records when not all fit.
	Parts []FetchPart
	// MaxBytes bounds the reply, though its first batch always comes whole.
	MaxBytes int
	// Poll has the broker wait for records, up to FetchWait. Without it the broker
	// answers as soon as it has read what is there, even if that is nothing.
	Poll bool
	// Rack, if set, lets a leader answer with a replica in that rack in place of records.
	Rack string
}

// FetchPart is one partition's part in a Fetch.
type FetchPart struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	Epoch     int32 // the leader's, which the broker checks; or -1
	Offset    int64 // inclusive
}

// Request builds the request.
func (f Fetch) Request() *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.Rack = readCommitted, f.Rack
	req.MaxBytes, req.MaxWaitMillis = int32(f.MaxBytes), int32(FetchWait.Milliseconds())
	if f.Poll {
		req.MinBytes = 1
	}
	for i, part := range f.Parts {
		// A topic may be named more than once, which is what keeps the order.
		if i == 0 || part.Topic != f.Parts[i-1].Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: part.Topic, TopicID: part.TopicID})
		}
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.CurrentLeaderEpoch = part.Partition, part.Epoch
		asked.FetchOffset, asked.PartitionMaxBytes = part.Offset, req.MaxBytes
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, asked)
	}
	return req
}

// FetchFunc is Client.Fetch, or something around it.
type FetchFunc func(ctx context.Context, broker int32, req *kmsg.FetchRequest, buf *[]byte) (*kmsg.FetchResponse, error)

// Fetch reads the reply into *buf, which it grows as needed; the record
// batches alias it. The caller sets each topic's name and id, and the reply
// has both. A throttled reply is returned as it is.
func (c *Client) Fetch(ctx context.Context, broker int32, req *kmsg.FetchRequest, buf *[]byte) (*kmsg.FetchResponse, error) {
	r, err := c.send(ctx, broker, req, buf)
	if err != nil {
		return nil, err
	}
	resp := r.(*kmsg.FetchResponse)
	for i := range resp.Topics {
		got := &resp.Topics[i]
		for _, asked := range req.Topics {
			if got.Topic == asked.Topic || (got.Topic == "" && got.TopicID == asked.TopicID) {
				got.Topic, got.TopicID = asked.Topic, asked.TopicID
				break
			}
		}
	}
	return resp, nil
}

// Aborted lists the aborted transactions of a partition's reply, for a batch.Scanner.
func Aborted(reply *kmsg.FetchResponseTopicPartition) []batch.Aborted {
	aborted := make([]batch.Aborted, len(reply.AbortedTransactions))
	for i, a := range reply.AbortedTransactions {
		aborted[i] = batch.Aborted{ProducerID: a.ProducerID, FirstOffset: a.FirstOffset}
	}
	return aborted
}
