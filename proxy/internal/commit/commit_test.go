package commit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/dispatch"
	"github.com/keyfan/keyfan/proxy/internal/feed"
	"github.com/keyfan/keyfan/proxy/internal/group"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
)

// changes is checkpoints that wait to be saved.
type changes struct {
	now chan struct{}

	mu      sync.Mutex
	unsaved []dispatch.Snapshot
}

func (c *changes) CommitNow() <-chan struct{} { return c.now }

func (c *changes) Snapshots() []dispatch.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.unsaved)
}

func (c *changes) Saved(saved []dispatch.Snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range saved {
		c.unsaved = slices.DeleteFunc(c.unsaved, func(u dispatch.Snapshot) bool { return u.Partition == s.Partition })
	}
}

// add changes a partition, which has a task of its own key at each offset from 10.
func (c *changes) add(index int32, tasks int) {
	s := dispatch.Snapshot{Partition: &dispatch.Partition{Source: feed.Source{Topic: "t", Index: index}}}
	s.Frontier, s.Streams = int64(10+tasks), []checkpoint.Stream{{Tail: checkpoint.None}}
	for i := range tasks {
		s.Entries = append(s.Entries, checkpoint.Entry{Hash: checkpoint.Hash([]byte{byte(i)}), Offset: int64(10 + i)})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsaved = append(c.unsaved, s)
}

func committer(answer func(context.Context, wire.Commit) error) (*Committer, *changes) {
	log, c := slog.New(slog.DiscardHandler), &changes{now: make(chan struct{})}
	return New(Config{Checkpoints: c, Trouble: trouble.NewBoard(log), Log: log, Send: func(ctx context.Context, commits []wire.Commit) (errs []error) {
		for _, commit := range commits {
			errs = append(errs, answer(ctx, commit))
		}
		return errs
	}}), c
}

func TestOnlyWhatKafkaTookIsSaved(t *testing.T) {
	answers := []error{nil, wire.UnknownServerError, group.ErrNotOwner}
	c, changed := committer(func(_ context.Context, commit wire.Commit) error { return answers[commit.Partition] })
	for index := range int32(3) {
		changed.add(index, 1)
	}
	if err := c.Commit(t.Context()); !errors.Is(err, wire.UnknownServerError) || !strings.HasPrefix(err.Error(), "t/1: ") {
		t.Errorf("got %v", err)
	}
	answers[1] = nil
	if err := c.Commit(t.Context()); err != nil {
		t.Errorf("a partition that has moved on is no failure: %v", err)
	}
	if left := changed.Snapshots(); len(left) != 1 || left[0].Partition.Index != 2 || c.Failures() != 1 {
		t.Errorf("unsaved %v, with %d failures", left, c.Failures())
	}
}

func TestMetadataShrinksToTheBrokersLimitAndStaysSo(t *testing.T) {
	refused := 0
	c, changed := committer(func(_ context.Context, commit wire.Commit) error {
		if len(commit.Metadata) > 500 {
			refused++
			return wire.OffsetMetadataTooLarge
		}
		if _, err := checkpoint.Decode(commit.Offset, commit.Metadata); err != nil || commit.Offset != 10 {
			t.Errorf("committed offset %d: %v", commit.Offset, err)
		}
		return nil
	})
	for _, wantRefusals := range []bool{true, false} {
		refused = 0
		changed.add(0, 200)
		if err := c.Commit(t.Context()); err != nil || len(changed.Snapshots()) > 0 || refused > 0 != wantRefusals {
			t.Errorf("%v, after %d refusals", err, refused)
		}
	}
}

func TestRunCommitsEachSecondOrWhenAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, sent := time.Now(), make(chan time.Duration, 1)
		c, changed := committer(func(context.Context, wire.Commit) error {
			sent <- time.Since(began)
			return nil
		})
		go c.Run(t.Context())
		changed.add(0, 1)
		changed.now <- struct{}{}
		asked := <-sent
		changed.add(1, 1)
		if unasked := <-sent; asked != 0 || unasked != time.Second {
			t.Errorf("committed after %s and %s", asked, unasked)
		}
	})
}

func TestCommitsTakeTurnsAndAbandonEndsOnlyTheOneUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, results := make(chan error), make(chan error)
		c, changed := committer(func(ctx context.Context, _ wire.Commit) error {
			select {
			case err := <-answer:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		changed.add(0, 1)
		for range 2 {
			go func() { results <- c.Commit(t.Context()) }()
		}
		synctest.Wait()
		c.Abandon()
		first := <-results
		answer <- nil
		if second := <-results; !errors.Is(first, context.Canceled) || second != nil {
			t.Errorf("got %v, then %v", first, second)
		}
	})
}
