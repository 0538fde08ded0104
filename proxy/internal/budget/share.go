package budget

import (
	"container/list"
	"sync"
)

// replies is a part of the budget that replies take.
type replies struct {
	size int

	mu   sync.Mutex // also guards every Share
	used int
	// least is the smallest share. A reply always takes one task, so this
	// follows the size of recent tasks where they are larger than leastShare.
	least int
	line  list.List // of *Share, the longest waiting first
}

// Share is the memory of one reply at a time. Reserve it before taking tasks,
// Fill it once the reply's size is known, and Release it when that is written.
type Share struct {
	from  *replies
	bytes int
	// Both are set while it stands in line.
	place *list.Element
	turn  chan struct{}
}

// NewShare returns a share for replies to a worker. It has no memory yet.
func (b *Budget) NewShare() *Share { return &Share{from: &b.toWorkers} }

// NewPeerShare is NewShare for replies to a peer.
func (b *Budget) NewPeerShare() *Share { return &Share{from: &b.toPeers} }

// Reserve returns how many bytes the reply may take: half of what is free for
// large replies, or else the smallest share. Where not even that is free it
// returns 0, and the share stands in line. Call it again once turn is closed.
func (s *Share) Reserve() (bytes int, turn <-chan struct{}) {
	r := s.from
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.bytes == 0 && s.place == nil && (r.line.Len() > 0 || !r.give(s)) {
		s.place, s.turn = r.line.PushBack(s), make(chan struct{})
	}
	return s.bytes, s.turn
}

// Bytes is what the share has now.
func (s *Share) Bytes() int {
	s.from.mu.Lock()
	defer s.from.mu.Unlock()
	return s.bytes
}

// Fill sets the share to the size of a reply with so many tasks. It never
// waits: a reply that is larger than its share overdraws the budget.
func (s *Share) Fill(bytes, tasks int) {
	r := s.from
	r.mu.Lock()
	defer r.mu.Unlock()
	if tasks > 0 {
		r.least = min(max(leastShare, bytes/tasks, r.least/8*7), r.size)
	}
	if s.place != nil {
		r.leave(s)
	}
	r.used += bytes - s.bytes
	s.bytes = bytes
	for r.line.Len() > 0 {
		first, _ := r.line.Front().Value.(*Share)
		if !r.give(first) {
			break
		}
		r.leave(first)
	}
}

// Release gives back the share's memory, or its place in line.
func (s *Share) Release() { s.Fill(0, 0) }

// Waiting is how many replies to workers stand in line.
func (b *Budget) Waiting() int {
	b.toWorkers.mu.Lock()
	defer b.toWorkers.mu.Unlock()
	return b.toWorkers.line.Len()
}

func (r *replies) give(s *Share) bool {
	free := r.size - r.used
	if free < r.least {
		return false
	}
	s.bytes = max((free-smallBytes)/2, r.least)
	r.used += s.bytes
	return true
}

func (r *replies) leave(s *Share) {
	r.line.Remove(s.place)
	close(s.turn)
	s.place, s.turn = nil, nil
}
