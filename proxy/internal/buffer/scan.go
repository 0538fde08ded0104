package buffer

import (
	"slices"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// Append gives the ledger what the scan found from the frontier on. Where there
// is no room for a record, it stops there and returns false. If MakeRoom has just
// failed to make room for that record, it parks it and goes on.
func (p *Partition) Append(c batch.Chunk) bool {
	b, l := p.buffer, p.Ledger
	if l.Frontier < l.ListedEnd {
		defer p.reviewAll() // it may pass an open task, which can be read from then on
	}
	park, shedAt := false, p.shedAt
	p.shedAt = block.None
	for i := range c.Matches {
		m := &c.Matches[i]
		if m.Offset < l.Frontier {
			continue
		}
		if l.Scan(m, b, park) {
			continue
		}
		if park = m.Offset == shedAt; !park {
			// The chunk's epoch may be later than that of the last record taken,
			// which does no harm. An earlier one would look like a log cut back.
			l.Advance(m.Offset, c.Epoch)
			return false
		}
		l.Scan(m, b, park)
	}
	if c.Next >= l.Frontier {
		l.Advance(c.Next, c.Epoch)
	}
	return true
}

// RoomForRecord reports whether a stream has room for another record.
func (b *Buffer) RoomForRecord(s *ledger.Stream) bool { return b.free(s, b.limit) > 0 }

// RoomForLane reports whether it has room for another lane.
func (b *Buffer) RoomForLane(s *ledger.Stream) bool { return b.freeForLanes(s) > 0 }

// WantsScan reports whether scanning on could bring any stream a task, and
// need not wait for a catch-up read to draw level.
func (p *Partition) WantsScan() bool {
	l := p.Ledger
	sorting := l.Unsorted > 0 && l.Frontier < l.ListedEnd // nothing is leased until those tasks have been read
	return !p.closing && (sorting || slices.ContainsFunc(l.Streams, func(s *ledger.Stream) bool { return !s.Rest.Parked() || s.LanesAhead() > 0 }))
}
