package ledger

import "github.com/keyfan/keyfan/proxy/internal/block"

const (
	// windowLanes is how many lanes of a partition take turns at once. One
	// checkpoint of the usual size lists that many.
	windowLanes = 200
	// minReady is how many ready lanes a stream looks for past a full window.
	minReady = 8
)

// Horizon is the offset (inclusive) from which the stream's tasks are in its rest or unscanned.
func (s *Stream) Horizon() int64 {
	if s.Rest.Empty() {
		return s.Ledger.Frontier
	}
	return s.Rest.Next()
}

// Unread is the offset (inclusive) from which the stream may have tasks that have no lane.
func (s *Stream) Unread() int64 {
	if offset, _ := s.Rest.Unloaded(); offset != block.None {
		return offset
	}
	return s.Ledger.Frontier
}

// WantsLanes reports whether the window would take in another lane.
func (s *Stream) WantsLanes() bool {
	if s.Sync {
		return s.roomForLanes(1)
	}
	return s.Ledger.inWindow < windowLanes || s.ready.Len() < minReady
}

// admits reports whether the horizon may pass a task of a lane, or with nil of a new one.
func (s *Stream) admits(n *Lane) bool { return n != nil && n.inWindow.In() || s.WantsLanes() }

// widen moves the horizons up as far as the window allows.
func (l *Ledger) widen() {
	for _, s := range l.Streams {
		s.fill()
	}
}

func (s *Stream) fill() {
	if s.WantsLanes() || s.Rest.Empty() {
		s.reach(block.None)
	}
	s.useRoom()
}

// reach moves the horizon past an offset whatever the window's size, and then as
// far as the window allows. It stops at the first task that is not loaded.
func (s *Stream) reach(offset int64) {
	for s.Rest.Len() > 0 {
		t := s.Rest.First()
		n := s.lanes.Get(t.Hash())
		if n.Ahead() {
			t = s.Rest.Pop()
			t.Release()
			continue
		}
		if t.Offset() > offset && !s.admits(n) {
			break
		}
		if s.restWarm--; s.restWarm <= 0 {
			s.restWarm = s.warmRest()
		}
		n.Later--
		n.Waiting.Adopt(s.Rest.Pop())
		n.update()
	}
	s.rejoin()
}
