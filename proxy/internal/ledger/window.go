package ledger

const (
	// windowLanes is how many lanes of a partition take turns at once. One
	// checkpoint of the usual size lists that many.
	windowLanes = 200
	// minReady is how many ready lanes a stream looks for past a full window.
	minReady = 8
)

func (s *stream) setInWindow(n *lane, in bool) {
	switch {
	case in == (n.windowPlace != 0):
	case in:
		s.window = append(s.window, n)
		n.windowPlace = int32(len(s.window))
	default:
		last := len(s.window) - 1
		moved := s.window[last]
		s.window[n.windowPlace-1], moved.windowPlace = moved, n.windowPlace
		s.window[last], n.windowPlace = nil, 0
		s.window = tight(s.window[:last])
	}
}

// roomy reports whether a stream's window should take in another lane.
func (l *Ledger) roomy(s *stream) bool {
	listed := 0
	for _, each := range l.streams {
		listed += len(each.window)
	}
	return listed < windowLanes || s.ready.len < minReady
}

// widen moves the horizon over the lanes with the oldest work while there is room.
func (l *Ledger) widen(s *stream) {
	for s.beyond.Len() > 0 && l.roomy(s) {
		l.reach(s, s.beyond.items[0].beyondAt)
	}
	l.thirsty = l.thirsty || s.tail != none && s.beyond.Len() == 0 && l.roomy(s)
}

// reach moves the horizon past an offset, and on to the next lane's work.
func (l *Ledger) reach(s *stream, offset int64) {
	s.horizon = max(s.horizon, offset+1)
	for s.beyond.below(s.horizon) {
		l.update(s.beyond.items[0])
	}
	s.horizon = max(s.horizon, l.unlisted(s))
}

// unlisted is the offset from which all of a stream is unstarted.
func (l *Ledger) unlisted(s *stream) int64 {
	if s.beyond.Len() > 0 {
		return s.beyond.items[0].beyondAt
	}
	return l.position(s)
}
