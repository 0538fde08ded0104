package ledger

import "github.com/keyfan/keyfan/proxy/internal/checkpoint"

// A pull that names a key cannot wait for the horizon, as nobody may be pulling the
// keys before it. So the key's lane goes ahead: it takes over all its tasks, and what
// the stream's rest has of them is dropped when its turn comes. A checkpoint cannot
// say that such a task is finished, so Replay counts it.

// Ahead reports whether the lane has all its tasks, past the horizon too.
func (n *Lane) Ahead() bool { return n.ahead.In() }

// LanesAhead counts the lanes that are.
func (s *Stream) LanesAhead() int { return s.ahead.Len() }

// Seek puts a key's lane ahead, if its next task may be in the part of the stream's
// rest that is not loaded. The lane parks that stretch of the log for itself.
func (s *Stream) Seek(key []byte) {
	hash := checkpoint.Hash(key)
	n := s.Lane(hash)
	if !s.Rest.Partial() || n != nil && !n.Ahead() && (n.Later > 0 || !n.Waiting.Empty()) {
		return
	}
	if n == nil || !n.Ahead() {
		n = s.laneOf(hash)
		n.name(key)
		n.Waiting.Cover(s.Unread(), s.Ledger.Frontier, 0)
		defer n.update()
	}
	n.stayAhead(s.Ledger.Frontier)
}

func (n *Lane) stayAhead(until int64) {
	s := n.Stream
	if !n.Ahead() {
		s.Ledger.book.LanesAhead++
	}
	n.aheadUntil = until
	s.ahead.Set(&n.ahead, false)
	s.ahead.Set(&n.ahead, true)
}

// rejoin makes ordinary again the lanes that the horizon has caught up with.
func (s *Stream) rejoin() {
	for n := s.ahead.Front(); n != nil && (s.Rest.Empty() || n.aheadUntil <= s.Horizon()); n = s.ahead.Front() {
		s.ahead.Set(&n.ahead, false)
		s.Ledger.book.LanesAhead--
		n.update()
	}
}
