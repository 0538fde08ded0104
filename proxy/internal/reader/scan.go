package reader

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/keyfan/keyfan/backpressure"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/feed"
)

const (
	// pollWait is how long the broker may delay a fetch that has no records, and
	// so how long a partition that is new here may wait for its first.
	pollWait = 500 * time.Millisecond
	// A reply smaller than this is scanned sooner than it is handed to other goroutines.
	smallReply = 32 << 10
	// Partitions that are not to be read now are looked at again so often.
	lookAgain = 100 * time.Millisecond
)

// scanLoop fetches new records into two buffers in turn, so that the next
// fetch is in flight while the last is scanned.
func (b *broker) scanLoop(ctx context.Context) {
	var (
		buffers  [2][]byte
		scanning sync.WaitGroup
		ahead    = map[*part]feed.Position{} // where the reply being scanned ends
		last     *part                       // the one that went first
	)
	defer scanning.Wait()
	for turn := 0; ctx.Err() == nil; {
		all, most, waiting := b.targets(backpressure.Scan)
		targets := make([]target, 0, len(all))
		first := slices.IndexFunc(all, func(t target) bool { return t.part == last }) + 1
		for i := range all {
			t := all[(first+i)%len(all)]
			if !t.verified && !b.verify(ctx, &t) {
				continue
			}
			var wanted bool
			if t.from, wanted = t.tasks.Frontier(); !wanted {
				continue
			}
			if next, ok := ahead[t.part]; ok && t.verified {
				t.from = next
			}
			targets = append(targets, t)
		}
		clear(ahead)
		wait := pollWait
		if waiting || len(targets) < len(all) {
			wait = lookAgain
		}
		if len(targets) == 0 {
			if len(all) == 0 && !waiting {
				scanning.Wait()
				buffers, wait = [2][]byte{}, time.Hour
			}
			wake.On(ctx, b.changed, wait)
			continue
		}

		bytes, err := b.fetch(ctx, backpressure.Scan, targets, b.pace(ctx, backpressure.Scan, most), wait, &buffers[turn%2])
		b.scanBytes.Add(int64(bytes))
		scanning.Wait()
		turn++
		led := false
		for i := range targets {
			t := &targets[i]
			// A read ahead is void if the scan before it stopped short.
			if !t.tasks.Follows(t.from) || !b.usable(ctx, backpressure.Scan, t, err) || t.whole == 0 {
				continue
			}
			if !led { // a broker fills a reply from the front, so the next one starts after this
				led, last = true, t.part
			}
			if bytes < smallReply {
				b.scan(ctx, t)
				continue
			}
			if next := t.from; t.next > next.Offset {
				next.Offset = t.next
				ahead[t.part] = next
			}
			scanning.Go(func() { b.scan(ctx, t) })
		}
	}
}

// scan feeds one partition's reply to its ledger, waiting while the buffer is full.
func (b *broker) scan(ctx context.Context, t *target) {
	offset := t.from.Offset
	pick, done := b.cfg.Sample.wrap(b.cfg.Filter.Match)
	defer done()
	for {
		fed := feed.Taken
		err := b.walk(ctx, t, offset, pick, false, func(c batch.Chunk) bool {
			before := offset
			fed, offset = t.tasks.Append(t.from, c)
			if !t.Redriven {
				// Records past a stop will be looked at again.
				b.scanned.Add(max(min(int64(c.Scanned), offset-before), 0))
			}
			return fed == feed.Taken
		})
		if fed != feed.Full {
			if fed == feed.Taken {
				b.note(ctx, backpressure.Scan, t, err)
			}
			return
		}
		if b.cfg.WaitRoom(ctx); ctx.Err() != nil {
			return
		}
	}
}

// walk scans a reply from an offset with a borrowed scanner. With unmatched,
// emit also gets the records that pick skips, as stream -1.
func (b *broker) walk(ctx context.Context, t *target, from int64, pick func([]byte, int64) int, unmatched bool, emit func(batch.Chunk) bool) error {
	if t.Redriven {
		return b.walkRedriven(ctx, t, from, unmatched, emit)
	}
	scanner := <-b.scanners
	defer func() { b.scanners <- scanner }()
	if !unmatched {
		return scanner.Scan(t.reply.RecordBatches, from, wire.Aborted(t.reply), pick, emit)
	}
	return scanner.Scan(t.reply.RecordBatches, from, wire.Aborted(t.reply), everything, func(c batch.Chunk) bool {
		for i := range c.Matches {
			c.Matches[i].Stream = pick(c.Matches[i].Key, c.Matches[i].Timestamp)
		}
		return emit(c)
	})
}

func everything([]byte, int64) int { return 0 }
