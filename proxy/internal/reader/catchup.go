package reader

import (
	"context"
	"time"

	"github.com/keyfan/keyfan/backpressure"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/wake"
)

const (
	leastCatchUp = 32 << 10
	// While ledgers want reads for which there is no room, they are asked again
	// after firstRetry, and then ever less often.
	firstRetry = 5 * time.Millisecond
	lastRetry  = 250 * time.Millisecond
)

// catchUpLoop serves the partitions' catch-up reads, one at a time and in turn.
func (b *broker) catchUpLoop(ctx context.Context) {
	var buffer []byte
	for retry := firstRetry; ctx.Err() == nil; {
		targets, most, unserved := b.targets(backpressure.Catchup)
		moved := false
		for i := range targets {
			t := &targets[i]
			if !t.tasks.WantsCatchUp() {
				continue
			}
			moved = t.verified && b.catchUp(ctx, targets[i:i+1], most, &buffer) || moved
			unserved = unserved || t.tasks.WantsCatchUp()
		}
		switch {
		case moved:
			retry = firstRetry
		case unserved:
			wake.After(ctx, retry)
			retry = min(2*retry, lastRetry)
		default:
			retry = firstRetry
			select {
			case <-b.catchUpWanted:
			case <-ctx.Done():
			case <-time.After(10 * time.Second):
				buffer = nil
			}
		}
	}
}

// catchUp does one catch-up read for a single target, and reports whether it got anywhere.
func (b *broker) catchUp(ctx context.Context, one []target, most int, buffer *[]byte) bool {
	t := &one[0]
	read, ok := t.tasks.BeginCatchUp()
	if !ok {
		return false
	}
	from := read.From
	t.from = from

	// What does not fit must be fetched again, so ask for a little less than would.
	b.mu.Lock()
	size := min(max(int(0.8*float64(read.Room)/t.yield), leastCatchUp), most)
	b.mu.Unlock()
	bytes, err := b.fetch(ctx, backpressure.Catchup, one, b.pace(ctx, backpressure.Catchup, size), 0, buffer)
	b.catchUpBytes.Add(int64(bytes))
	if b.usable(ctx, backpressure.Catchup, t, err) && t.whole > 0 {
		more := true
		err := b.walk(ctx, t, from.Offset, b.cfg.Filter.Match, read.Unmatched, func(c batch.Chunk) bool {
			more = t.tasks.Refill(from, c)
			return more
		})
		if !more {
			err = nil // what lies beyond is not this read's concern
		}
		b.note(ctx, backpressure.Catchup, t, err)
	}
	to, took := t.tasks.EndCatchUp(from)
	if to <= from.Offset || t.next <= from.Offset {
		return took > 0
	}
	used := float64(t.whole) * float64(to-from.Offset) / float64(t.next-from.Offset)
	b.mu.Lock()
	t.yield = max(float64(took)/used, t.yield/2, 0.01)
	b.mu.Unlock()
	return true
}
