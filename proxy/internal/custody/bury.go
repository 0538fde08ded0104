package custody

import (
	"context"
	"time"

	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/internal/text"
	"github.com/keyfan/keyfan/internal/wake"
)

const (
	buryActivity = "writing dead letters"
	buryRetry    = 2 * time.Second
)

// buryLoop writes dying tasks to the dead-letter topic. While that cannot be
// done they stay unfinished, and it keeps trying.
func (k *Keeper) buryLoop(ctx context.Context) {
	writer := deadletter.NewWriter(k.cfg.Producer, k.cfg.DeadLetterTopic, k.cfg.Group)
	warned := false
	for ctx.Err() == nil {
		err := writer.Check(ctx)
		if err == nil {
			if !warned {
				if warning := writer.Warning(ctx); warning != "" {
					k.cfg.Log.Warn(warning)
				}
				k.cfg.Trouble.Note(ctx, buryActivity, nil)
				warned = true
			}
			k.cfg.Dispatcher.SetWriterStuck(false)
			err = k.bury(ctx, writer)
		} else {
			k.deadLetterFailures.Add(1)
		}
		k.cfg.Dispatcher.SetWriterStuck(true)
		k.cfg.Trouble.Note(ctx, buryActivity, err)
		wake.After(ctx, buryRetry)
	}
}

// bury writes dead letters as they come, until a write fails.
func (k *Keeper) bury(ctx context.Context, writer *deadletter.Writer) (failure error) {
	for failure == nil {
		select {
		case <-k.cfg.Dispatcher.DeadReady():
		case <-ctx.Done():
		}
		if !acquire(ctx, k.burying) {
			return ctx.Err()
		}
		letters, written := k.cfg.Dispatcher.TakeDead()
		errs := writer.WriteEach(ctx, letters)
		written(errs)
		<-k.burying
		for i, l := range letters {
			if errs[i] != nil {
				failure = errs[i]
				k.deadLetterFailures.Add(1)
			} else if i < 10 {
				k.cfg.Log.Warn("a task went to the dead-letter topic", "key", text.Key(l.Key), "topic", l.Topic,
					"partition", l.Partition, "offset", l.Offset, "attempts", l.Attempts, "of_this_write", len(letters))
			}
		}
		if len(letters) == 0 {
			wake.After(ctx, 100*time.Millisecond) // out of touch with the group
		} else if failure == nil {
			k.cfg.Trouble.Note(ctx, buryActivity, nil)
		}
	}
	return failure
}
