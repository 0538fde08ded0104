package ledger

import "slices"

const (
	minGap  = 1 << 12 // offsets
	maxGaps = 16      // for a lane
	gapCost = 32
)

// gap is a long stretch [from, to) of a lane's parked range that has none of
// its tasks. Catch-up reads jump it, so that a key whose tasks are rare does
// not wait for all that other keys wrote in between to be read again.
type gap struct{ from, to int64 }

// noteGap remembers a stretch if it is worth it. Where a stream has very many
// lanes, one read serves them together and would jump nothing.
func (l *Ledger) noteGap(n *lane, from, to int64) {
	if to-from >= minGap && len(n.gaps) < maxGaps && len(n.stream.lanes) <= windowLanes {
		n.gaps = append(n.gaps, gap{from, to})
		l.charge(n.stream, 0, gapCost)
	}
}

// parkAlso extends a lane's parked range to its next record.
func (l *Ledger) parkAlso(n *lane, offset int64) {
	l.noteGap(n, n.end, offset)
	n.end = offset + 1
	n.count++
}

// jumpGaps moves a lane's tail out of a gap, and forgets the gaps that are not
// within its parked range.
func (l *Ledger) jumpGaps(n *lane) {
	for _, g := range n.gaps {
		if g.from <= n.tail && n.tail < g.to && g.to < n.end {
			n.tail = g.to
		}
	}
	before := len(n.gaps)
	n.gaps = slices.DeleteFunc(n.gaps, func(g gap) bool { return g.to <= n.tail || g.to >= n.end })
	l.charge(n.stream, 0, int64(len(n.gaps)-before)*gapCost)
}
