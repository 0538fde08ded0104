package checkpoint

import (
	"cmp"
	"slices"
	"sort"
)

// Fit returns the most exact form of the checkpoint whose text has at most
// limit characters, and that text. It covers all that c covers.
//
// It gives up, in this order and each from the highest offset down: retry
// times and the lanes' counts; lanes, for their stream's tail, first those
// where that repeats nothing; attempt counts; the streams, for a lower
// frontier; and lease marks. Where not even a bare frontier fits, the text is
// empty and the committed offset says it all.
func (c *Checkpoint) Fit(limit int) (Checkpoint, string) {
	// An entry takes at least two bytes, so more than this many never fit.
	if len(c.Entries) <= limit/2 {
		if encoded := c.Encode(); len(encoded) <= limit {
			return *c, encoded
		}
	}
	plain := *c
	plain.Entries = make([]Entry, len(c.Entries))
	for i, e := range c.Entries {
		if e.State == Retrying {
			e.State, e.RetryAt = Ready, 0
		}
		e.Backlog = 0
		plain.Entries[i] = e
	}
	slices.SortFunc(plain.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(c.worth(&b), c.worth(&a)), cmp.Compare(a.Offset, b.Offset))
	})
	leases := sort.Search(len(plain.Entries), func(i int) bool { return plain.Entries[i].State != Leased })

	if fitted, encoded := plain.most(leases, len(plain.Entries), limit, false); encoded != "" {
		return fitted, encoded
	}
	if fitted, encoded := plain.most(0, leases, limit, true); encoded != "" {
		return fitted, encoded
	}
	return Checkpoint{Topic: c.Topic, Epoch: c.Epoch, Patterns: c.Patterns, Frontier: c.Offset()}, ""
}

func (c *Checkpoint) worth(e *Entry) int {
	switch {
	case e.State == Leased:
		return 2
	case e.State == Dying || e.Attempts > 0:
		return 1
	case e.Offset >= c.Streams[e.Stream].Untouched:
		return -1
	default:
		return 0
	}
}

// most keeps the longest run of the first entries that fits, between low and
// high of them. The text is empty if low do not fit.
func (c *Checkpoint) most(low, high, limit int, bare bool) (best Checkpoint, encoded string) {
	var raw []byte
	for high = min(high, limit/2); low <= high; {
		n := (low + high) / 2
		fitted := c.keep(n, bare)
		if raw = fitted.appendTo(raw[:0]); textLength(raw) > limit {
			high = n - 1
			continue
		}
		best, encoded, low = fitted, text(raw), n+1
	}
	return best, encoded
}

// keep folds all but the first n entries into their streams' tails, and with
// bare those into the frontier.
func (c *Checkpoint) keep(n int, bare bool) Checkpoint {
	out := *c
	out.Streams = slices.Clone(c.Streams)
	out.Entries = inLaneOrder(c.Entries[:n])
	for i := range c.Entries[n:] {
		if e := &c.Entries[n+i]; e.Offset < out.From(e.Stream) {
			out.Streams[e.Stream].Tail = e.Offset
		}
	}
	if bare {
		for i := range out.Streams {
			out.Frontier, out.Streams[i] = out.From(i), Stream{Tail: None}
		}
		out.Spanned = 0
		used := 0
		if n > 0 {
			used = out.Entries[n-1].Stream + 1
		}
		out.Streams = out.Streams[:used]
	}
	return out
}
