package deadletter

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
)

// ErrGone means that Kafka no longer has the record that a pointer names.
var ErrGone = errors.New("its source record is no longer in Kafka")

// Reader is a wire.Client, or its wire.Records.
type Reader interface {
	Read(ctx context.Context, topic string, partition int32, from, to int64, visit func(*batch.Record) error) error
}

// Resolve reads a pointer's key, value and headers from the source topic.
func Resolve(ctx context.Context, c Reader, l Letter) (Letter, error) {
	source, err := readSource(ctx, c, l)
	if errors.Is(err, wire.UnknownTopicOrPartition) || errors.Is(err, wire.OffsetOutOfRange) {
		err = ErrGone
	}
	if err != nil {
		return l, fmt.Errorf("dead letter for offset %d of %q partition %d: %w", l.Offset, l.Topic, l.Partition, err)
	}
	l.Record = source
	return l, nil
}

func readSource(ctx context.Context, c Reader, l Letter) (batch.Record, error) {
	source, missing := batch.Record{}, ErrGone
	err := c.Read(ctx, l.Topic, l.Partition, l.Offset, l.Offset+1, func(r *batch.Record) error {
		// A topic that was made anew has another record at this offset.
		if r.Offset == l.Offset && r.Timestamp == l.Timestamp && (len(l.Key) == 0 || bytes.Equal(r.Key, l.Key)) {
			source, missing = cloned(*r), nil
		}
		return nil
	})
	if err != nil {
		return batch.Record{}, err
	}
	return source, missing
}
