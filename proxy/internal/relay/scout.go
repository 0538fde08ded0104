package relay

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

const (
	// awaitFor is the length of one long poll.
	awaitFor = 30 * time.Second
	// linger is how often an await checks that pulls still want it. It must not
	// outstay them for long, as an owner takes it to mean that workers are idle.
	linger = time.Second
	// spareScouts is how many scouts without a pull are kept for their word.
	spareScouts = 1024
)

// scouts holds one scout for each Want that pulls have named.
type scouts struct {
	mu      sync.Mutex // also guards every scout and lead
	all     map[wantKey]*scout
	sweepAt int
}

type wantKey struct {
	stream, key string
	anyKey      bool
}

// A scout knows which peers have work for one Want, on behalf of all its pulls.
type scout struct {
	mu   *sync.Mutex
	want work.Want
	// word wakes one waiting pull, which passes it on while any lead is ready.
	word   chan struct{}
	routes *routes // what leads was made from
	leads  []*lead
	turn   int    // the owner to ask next: an index of leads, or len(leads) for this member
	pulls  int    // in progress
	visits uint64 // by pulls, ever
}

// A lead is what a scout knows of one peer.
type lead struct {
	*link
	ready    bool // the peer said that it has work, and no claim has shown otherwise
	awaiting bool
	misses   int // claims in a row that brought nothing
}

// join returns the scout for a pull, which must leave it.
func (all *scouts) join(want work.Want) *scout {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.all[wantKey{want.Stream, string(want.Key), want.Key == nil}]
	if s == nil {
		if all.all == nil {
			all.all = map[wantKey]*scout{}
		}
		if len(all.all) >= all.sweepAt {
			maps.DeleteFunc(all.all, func(_ wantKey, s *scout) bool { return s.pulls == 0 })
			all.sweepAt = len(all.all) + spareScouts
		}
		want.Key = bytes.Clone(want.Key)
		s = &scout{mu: &all.mu, want: want, word: make(chan struct{}, 1)}
		all.all[wantKey{want.Stream, string(want.Key), want.Key == nil}] = s
	}
	s.pulls++
	s.visits++
	return s
}

func (s *scout) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pulls--
	s.passOn()
}

func (s *scout) passOn() {
	if slices.ContainsFunc(s.leads, func(l *lead) bool { return l.ready }) {
		wake.Signal(s.word)
	}
}

// next returns the next owner in turn that is worth asking: a peer that has
// given word, or nil for this member. It has every other peer awaited.
func (s *scout) next(r *Relay) *lead {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.follow(r.routes.Load())
	for _, l := range s.leads {
		s.await(l)
	}
	for {
		turn := s.turn % (len(s.leads) + 1)
		s.turn = turn + 1
		if turn == len(s.leads) {
			return nil
		}
		if l := s.leads[turn]; l.ready && !l.failing.Load() {
			return l
		}
	}
}

// anyPeer returns the next peer in turn that has given word, if there is one.
func (s *scout) anyPeer(r *Relay) *lead {
	if l := s.next(r); l != nil {
		return l
	}
	return s.next(r)
}

func (s *scout) follow(t *routes) {
	if s.routes == t {
		return
	}
	leads := make([]*lead, len(t.peers))
	for i, peer := range t.peers {
		if j := slices.IndexFunc(s.leads, func(l *lead) bool { return l.link == peer }); j >= 0 {
			leads[i] = s.leads[j]
		} else {
			leads[i] = &lead{link: peer}
		}
	}
	s.routes, s.leads = t, leads
}

// claimed records how a claim went. Unless it got all that it asked for, the
// peer has to give word again.
func (s *scout) claimed(l *lead, some, all bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.misses++; some {
		l.misses = 0
	}
	if !all {
		l.ready = false
		s.await(l)
	}
	s.passOn()
}

func (s *scout) heard(l *lead) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.ready = true
	wake.Signal(s.word)
}

// await starts the one long poll for a lead, unless it runs or has no purpose.
func (s *scout) await(l *lead) {
	if l.ready && l.failing.Load() {
		l.ready = false
	}
	if !l.ready && !l.awaiting && l.life.Err() == nil {
		l.awaiting = true
		// Where others keep being quicker, there is no need to race them.
		go s.listen(l, time.Duration(min(max(l.misses-2, 0), 25))*2*time.Millisecond)
	}
}

// listen waits for word from a peer for as long as pulls come.
func (s *scout) listen(l *lead, delay time.Duration) {
	ctx, cancel := context.WithCancel(l.life)
	defer cancel()
	result := make(chan bool, 1)
	go func() { result <- s.poll(ctx, l, delay) }()

	ticker := time.NewTicker(linger)
	defer ticker.Stop()
	var visits uint64
	for {
		select {
		case ready := <-result:
			s.mu.Lock()
			defer s.mu.Unlock()
			l.awaiting, l.ready = false, l.ready || ready
			s.passOn()
			return
		case <-ticker.C:
			s.mu.Lock()
			wanted := s.pulls > 0 || s.visits != visits
			visits, l.awaiting = s.visits, wanted
			s.mu.Unlock()
			if !wanted {
				return
			}
		}
	}
}

// poll returns true on word from the peer, and false once ctx ends.
func (s *scout) poll(ctx context.Context, l *lead, delay time.Duration) bool {
	for wake.After(ctx, delay) {
		delay = min(2*delay+10*time.Millisecond, 250*time.Millisecond)
		if l.failing.Load() {
			continue
		}
		ready, err := l.client.Await(ctx, s.want, awaitFor)
		switch {
		case ready:
			return true
		case err == nil:
			delay = 0
		case ctx.Err() == nil:
			wake.Signal(l.doubt)
		}
	}
	return false
}

// probe asks every peer whether it has work now, for a pull that cannot wait for
// the long polls. The channel is closed when all have answered or ctx has ended.
func (s *scout) probe(ctx context.Context) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	var wg sync.WaitGroup
	for _, l := range s.leads {
		if l.ready || l.failing.Load() {
			continue
		}
		wg.Go(func() {
			if ready, _ := l.client.Await(ctx, s.want, 0); ready {
				s.heard(l)
			} else if ctx.Err() == context.DeadlineExceeded {
				wake.Signal(l.doubt)
			}
		})
	}
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	return done
}

// follows reports whether the scout has seen the given view.
func (s *scout) follows(t *routes) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.routes == t
}
