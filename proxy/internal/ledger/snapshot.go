package ledger

import (
	"time"

	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// Snapshot describes the unfinished work exactly. Fit it before committing.
func (l *Ledger) Snapshot() checkpoint.Checkpoint {
	c := checkpoint.Checkpoint{Topic: l.topic, Epoch: l.epoch, Frontier: l.frontier, Spanned: l.spanned, Patterns: l.buffer.cfg.Patterns}
	l.forgetSkips()
	if l.unsorted > 0 {
		c.Patterns = 0 // the next owner must sort them too
	}
	for _, s := range l.streams {
		l.widen(s)
		tail := l.unlisted(s)
		for _, n := range s.window {
			for o := n.first; o != nil; o = o.next {
				e := checkpoint.Entry{Stream: s.index, Hash: n.hash, Offset: o.offset, State: o.state, Attempts: o.attempts}
				if o.state == checkpoint.Leased {
					e.Lease = o.lease
				}
				if o.state == checkpoint.Retrying {
					e.RetryAt = (o.due + int64(time.Second) - 1) / int64(time.Second)
				}
				c.Entries = append(c.Entries, e)
			}
			if next := n.unstarted(); next != none && next < tail {
				c.Entries = append(c.Entries, checkpoint.Entry{
					Stream: s.index, Hash: n.hash, Offset: next, State: checkpoint.Tail, Backlog: n.waiting(),
				})
			}
		}
		if tail >= l.frontier {
			tail = none
		}
		c.Streams = append(c.Streams, checkpoint.Stream{Tail: tail, Backlog: s.backlog(), Matched: s.matched, Untouched: s.untouched})
	}
	return c
}

// Replay is about how many finished tasks a restart from a fitted snapshot would repeat.
func (l *Ledger) Replay(c *checkpoint.Checkpoint) (tasks int64) {
	low := c.Offset()
	for _, s := range l.streams {
		tasks += s.finished.from(c.From(s.index))
		s.finished.forget(low)
	}
	return tasks
}
