package custody

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/group"
)

const (
	commitEvery = time.Second
	// usualMetadataLimit is the default of the broker's offset.metadata.max.bytes.
	usualMetadataLimit = 4096
)

func (k *Keeper) commitLoop(ctx context.Context) {
	ticker := time.NewTicker(commitEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-k.cfg.Dispatcher.CommitNow():
		}
		err := k.commit(ctx)
		if k.cfg.Trouble.Note(ctx, "committing", err); err != nil {
			wake.After(ctx, commitEvery/4)
		}
	}
}

// commit stores the checkpoint of every partition that has changed. Offset and
// metadata come from one snapshot.
func (k *Keeper) commit(ctx context.Context) error {
	if !acquire(ctx, k.committing) {
		return ctx.Err()
	}
	defer func() { <-k.committing }()
	k.mu.Lock()
	tenure, cancel := context.WithCancel(k.tenure)
	k.mu.Unlock()
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	for {
		snapshots := k.cfg.Dispatcher.Snapshots()
		if len(snapshots) == 0 {
			return nil
		}
		commits := make([]wire.Commit, len(snapshots))
		for i := range snapshots {
			s := &snapshots[i]
			commits[i] = wire.Commit{Topic: s.Partition.Topic, Partition: s.Partition.Index, Epoch: s.Epoch}
			s.Checkpoint, commits[i].Metadata = s.Fit(k.metadataLimit)
			commits[i].Offset = s.Offset()
		}
		var failure error
		saved, limit := snapshots[:0], k.metadataLimit
		for i, err := range k.cfg.Commit(tenure, commits) {
			switch {
			case err == nil:
				saved = append(saved, snapshots[i])
			case errors.Is(err, wire.OffsetMetadataTooLarge) && commits[i].Metadata != "":
				limit = min(limit, len(commits[i].Metadata)*3/4)
			case !errors.Is(err, group.ErrNotOwner):
				failure = fmt.Errorf("%s/%d: %w", commits[i].Topic, commits[i].Partition, err)
			}
		}
		k.cfg.Dispatcher.Saved(saved)
		if limit == k.metadataLimit {
			if failure != nil {
				k.commitFailures.Add(1)
			}
			return failure
		}
		k.metadataLimit = limit
		k.cfg.Log.Warn("the broker's offset.metadata.max.bytes is below its default, so checkpoints are kept shorter and a restart may repeat more",
			"characters", limit)
	}
}
