package offer

import (
	"context"
	"sync"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
)

const (
	// pollFor is the length of one long poll.
	pollFor = 30 * time.Second
	// wantedEvery is how often a long poll checks that pulls still want it. It must
	// not outstay them for long, as an owner takes it to mean that workers are idle.
	wantedEvery = time.Second
)

// startPoll starts the one long poll to a source, unless it runs or has no purpose.
func (l *List) startPoll(s *Source) {
	if s.offers && s.Failing() {
		s.offers = false
	}
	if !s.offers && !s.polling && s.Life().Err() == nil {
		s.polling = true
		// Where others keep being quicker, there is no need to race them.
		go l.pollWhileWanted(s, time.Duration(min(max(s.misses-2, 0), 25))*2*time.Millisecond)
	}
}

// pollWhileWanted waits for an offer for as long as pulls come.
func (l *List) pollWhileWanted(s *Source, delay time.Duration) {
	ctx, cancel := context.WithCancel(s.Life())
	defer cancel()
	result := make(chan bool, 1)
	go func() { result <- l.poll(ctx, s, delay) }()

	ticker := time.NewTicker(wantedEvery)
	defer ticker.Stop()
	var joins uint64
	for {
		select {
		case offers := <-result:
			l.mu.Lock()
			defer l.mu.Unlock()
			s.polling, s.offers = false, s.offers || offers
			l.passOn()
			return
		case <-ticker.C:
			l.mu.Lock()
			wanted := l.pulls > 0 || l.joins != joins
			joins, s.polling = l.joins, wanted
			l.mu.Unlock()
			if !wanted {
				return
			}
		}
	}
}

// poll returns true on an offer, and false once ctx ends.
func (l *List) poll(ctx context.Context, s *Source, delay time.Duration) bool {
	for wake.After(ctx, delay) {
		delay = min(2*delay+10*time.Millisecond, 250*time.Millisecond)
		if s.Failing() {
			continue
		}
		offers, err := s.Client.Await(ctx, l.want, pollFor)
		switch {
		case offers:
			return true
		case err == nil:
			delay = 0
		case ctx.Err() == nil:
			s.Retest()
		}
	}
	return false
}

// Probe asks every peer whether it has work now, for a pull that cannot wait for
// the long polls. The channel is closed when all have answered or ctx has ended.
func (l *List) Probe(ctx context.Context) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	var wg sync.WaitGroup
	for _, s := range l.sources {
		if s.offers || s.Failing() {
			continue
		}
		wg.Go(func() {
			if offers, _ := s.Client.Await(ctx, l.want, 0); offers {
				l.record(s)
			} else if ctx.Err() == context.DeadlineExceeded {
				s.Retest()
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

func (l *List) record(s *Source) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.offers = true
	wake.Signal(l.offered)
}
