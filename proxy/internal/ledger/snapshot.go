package ledger

import (
	"slices"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// Snapshot describes the unfinished work exactly. Fit it before committing.
func (l *Ledger) Snapshot() checkpoint.Checkpoint {
	c := checkpoint.Checkpoint{Topic: l.topic, Epoch: l.Epoch, Frontier: l.Frontier, Spanned: l.Spanned, Patterns: l.book.cfg.Patterns}
	if l.Unsorted > 0 {
		c.Patterns = 0 // the next owner must sort them too
	}
	c.Entries = slices.Grow(c.Entries, l.inWindow+l.open.Len())
	for _, s := range l.Streams {
		for n := range s.Window.All() {
			for o := n.First; o != nil; o = o.Next {
				c.Entries = append(c.Entries, o.entry())
			}
			if !n.Waiting.Empty() && n.Waiting.Next() < s.Horizon() {
				c.Entries = append(c.Entries, checkpoint.Entry{
					Stream: s.Index, Hash: n.Hash, Offset: n.Waiting.Next(), State: checkpoint.Tail, Backlog: n.Waiting.Count(),
				})
			}
		}
		c.Streams = append(c.Streams, checkpoint.Stream{Tail: s.Rest.Next(), Backlog: s.Backlog(), Matched: s.Matched, Untouched: s.untouched})
	}
	return c
}

func (o *Task) entry() checkpoint.Entry {
	e := checkpoint.Entry{Stream: o.Lane.Stream.Index, Hash: o.Lane.Hash, Offset: o.Offset, State: o.State, Attempts: o.Attempts}
	if o.State == checkpoint.Leased {
		e.Lease = o.lease
	}
	if o.State == checkpoint.Retrying {
		e.RetryAt = (o.Due + int64(time.Second) - 1) / int64(time.Second)
	}
	return e
}

// Replay is about how many finished tasks a restart from a fitted snapshot would repeat.
func (l *Ledger) Replay(c *checkpoint.Checkpoint) (tasks int64) {
	for _, s := range l.Streams {
		tasks += s.finished.From(c.From(s.Index))
	}
	return tasks
}

// Committed notes that Kafka has a checkpoint, and forgets what no longer matters.
func (l *Ledger) Committed(c *checkpoint.Checkpoint) {
	low := c.Offset()
	for _, s := range l.Streams {
		s.finished.Forget(low)
	}
}
