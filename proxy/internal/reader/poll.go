package reader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/keyfan/keyfan/backpressure"
	"github.com/keyfan/keyfan/internal/wake"
)

// quietAfter is how long a poll waits before the pacer is told that the scan has
// nothing to read, which leaves the whole rate to catch-up reads.
const quietAfter = 500 * time.Millisecond

var errInterrupted = errors.New("another partition is ready to be read")

// fetchNew makes the scan's fetch. Where every target is at its log's end it is
// a poll, which the broker may keep for wire.FetchWait. No other partition must
// wait so long, so the poll is interrupted once one is ready, at the cost of its
// connection.
func (b *broker) fetchNew(ctx context.Context, targets []target, size int, buf *[]byte) (bytes int, err error) {
	if slices.ContainsFunc(targets, func(t target) bool { return !t.planned.atEnd }) {
		return b.fetch(ctx, backpressure.Scan, targets, size, false, buf)
	}
	poll, end := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	// On a busy topic polls end sooner than this, and cost no goroutine.
	watch := time.AfterFunc(lookAgain, func() {
		defer close(watched)
		if b.awaitOther(poll, targets) {
			end(errInterrupted)
		}
	})
	bytes, err = b.fetch(poll, backpressure.Scan, targets, size, true, buf)
	end(nil)
	if !watch.Stop() {
		<-watched
	}
	if err != nil && errors.Is(context.Cause(poll), errInterrupted) {
		err = errInterrupted
	}
	return bytes, err
}

// awaitOther returns true once a partition is ready that the poll does not
// cover, and false when the poll has ended.
func (b *broker) awaitOther(poll context.Context, targets []target) bool {
	covered := make(map[*part]bool, len(targets))
	for i := range targets {
		covered[targets[i].part] = true
	}
	quiet := time.AfterFunc(quietAfter-lookAgain, func() { b.observe(poll, backpressure.Scan, backpressure.Reply{}) })
	defer quiet.Stop()
	for {
		all, _, waiting := b.targets(backpressure.Scan)
		for i := range all {
			t := &all[i]
			if covered[t.part] && t.planned.atEnd {
				continue
			}
			waiting = true
			// One that keeps failing interrupts ever less often, and soon not at all.
			if _, wanted := t.tasks.Frontier(); (wanted || !t.verified) && !time.Now().Before(t.planned.interruptAt) {
				return true
			}
		}
		wait := time.Hour
		if waiting {
			wait = lookAgain
		}
		if !wake.On(poll, b.changed, wait) {
			return false
		}
	}
}

// noteEnd records whether a reply of so many bytes in all left a partition
// with nothing to read.
func (b *broker) noteEnd(t *target, bytes int) {
	atEnd := bytes == 0 || max(t.from.Offset, t.next) >= t.reply.LastStableOffset
	if atEnd == t.planned.atEnd {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current(t) {
		t.state().atEnd = atEnd
	}
}
