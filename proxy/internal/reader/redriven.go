package reader

import (
	"context"
	"errors"

	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
)

// walkRedriven scans a reply from the dead-letter topic, where only the copies
// that are marked for this group are tasks.
func (b *broker) walkRedriven(ctx context.Context, t *target, from int64, unmatched bool, emit func(batch.Chunk) bool) error {
	var (
		scanner batch.Scanner // its own, since it may wait for the network
		failure error
	)
	err := scanner.Scan(t.reply.RecordBatches, from, wire.Aborted(t.reply), everything, func(c batch.Chunk) bool {
		step := batch.Chunk{Epoch: c.Epoch}
		for _, m := range c.Matches {
			source, pointer, ok := deadletter.Redriven(m.Record, b.cfg.Group)
			if ok && pointer {
				if source, failure = b.cfg.Resolve(ctx, source); errors.Is(failure, deadletter.ErrGone) {
					t.tasks.Lose()
					ok, failure = false, nil
				} else if failure != nil {
					return false
				}
				m.Key, m.Value, m.Headers = source.Key, source.Value, joinHeaders(source.Headers, m.Headers)
			}
			if !ok {
				continue
			}
			if m.Stream = b.cfg.Filter.Match(m.Key, source.Timestamp); m.Stream >= 0 || unmatched {
				step.Matches = append(step.Matches, m)
			}
			if pointer { // such records are large: keep one at a time
				if step.Next = m.Offset + 1; !emit(step) {
					return false
				}
				step.Matches = nil
			}
		}
		step.Next = c.Next
		return emit(step)
	})
	return errors.Join(failure, err)
}

// joinHeaders makes a pointer's headers those of a whole dead letter.
func joinHeaders(own, trailer []byte) []byte {
	var keys, values [][]byte
	for _, raw := range [][]byte{own, trailer} {
		for key, value := range batch.Headers(raw) {
			keys, values = append(keys, key), append(values, value)
		}
	}
	return batch.AppendHeaders(nil, keys, values)
}
