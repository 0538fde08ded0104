package ledger

import (
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

// matchSpan is about how many recent offsets the match ratio is taken over.
const matchSpan = 1 << 18

// Room is what the caller allows a new task to take of memory.
type Room interface {
	RoomForRecord(*Stream) bool
	RoomForLane(*Stream) bool
}

// Scan takes in the next matching record, which must not lie below the frontier.
// If it needs room that it is not given, then with park it stays in Kafka, and
// otherwise nothing changes and Scan returns false.
func (l *Ledger) Scan(m *batch.Match, room Room, park bool) bool {
	s, hash := l.Streams[m.Stream], checkpoint.Hash(m.Lane())
	n := s.Lane(hash)
	ahead := n != nil && n.Ahead()
	inLane := ahead || s.Rest.Empty() && s.admits(n)
	parked := inLane && n != nil && n.Waiting.Parked()
	keep := !parked && room.RoomForRecord(s)
	fits := keep && (n != nil || room.RoomForLane(s))
	switch {
	case l.Listed(m.Offset):
	case parked, inLane && (fits || n != nil && park):
		if n == nil {
			n = s.laneOf(hash)
		}
		if n.append(m, keep); ahead {
			n.stayAhead(m.Offset + 1)
		}
	case ahead:
		return false
	case s.Rest.Parked():
		s.Rest.Leave(m.Offset, m.Timestamp)
	case s.Rest.Spilled() && keep:
		s.Rest.Append(m, hash)
	case fits:
		s.Rest.Append(m, hash)
		s.joinedRest(m.Lane(), m.Key, hash)
	case park:
		s.Rest.Leave(m.Offset, m.Timestamp)
	default:
		return false
	}
	s.Matched++
	l.Advance(m.Offset+1, l.Epoch)
	return true
}

// append adds a task at the lane's end, and with keep its record.
func (n *Lane) append(m *batch.Match, keep bool) {
	// Behind other tasks of the same kind, one more changes nothing but the counts.
	more := n.Named && (n.Waiting.Parked() || keep && !n.Waiting.Empty())
	if n.name(m.Lane(), m.Key); keep {
		n.Waiting.Append(m, n.Hash)
	} else {
		n.Waiting.Leave(m.Offset, m.Timestamp)
	}
	if more {
		n.recount()
	} else {
		n.update()
	}
}

// joinedRest follows each task that is loaded into the stream's rest.
func (s *Stream) joinedRest(name, key []byte, hash uint64) {
	if n := s.laneOf(hash); !n.Ahead() {
		n.name(name, key)
		n.Later++
		n.update()
	}
}

// Listed reports whether the checkpoint listed a task singly, so that it is open
// or finished although a tail may cover it too.
func (l *Ledger) Listed(offset int64) bool { return offset < l.ListedEnd && l.listed[offset] }

// Advance moves the frontier up over records that match nothing.
func (l *Ledger) Advance(to int64, epoch int32) {
	if l.Epoch = epoch; to == l.Frontier {
		return
	}
	l.Spanned += to - l.Frontier
	l.Frontier = to
	l.unsave()
	if l.Spanned > 2*matchSpan {
		for _, s := range l.Streams {
			s.Matched = s.Matched * matchSpan / l.Spanned
		}
		l.Spanned = matchSpan
	}
}
