package relay

import (
	"context"
	"sync"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// held tracks the leases of this pod's workers, so that a drain knows when they
// have ended. Owners have the truth: this is only what passed through here, and
// after a restart it fills again from extends.
type held struct {
	mu     sync.Mutex
	leases map[uint64]time.Time // deadlines, by the nonce of the id
	// sweepAt is the size at which expired leases are next dropped.
	sweepAt int
	// calls counts the takes and relayed calls in flight: each may yet turn out
	// to be a lease.
	calls    int
	draining bool
	// drained is closed while draining.
	drained chan struct{}
	// emptied, where someone waits, is closed when a lease or a call ends.
	emptied chan struct{}
}

func newHeld() *held {
	return &held{leases: map[uint64]time.Time{}, drained: make(chan struct{})}
}

func (h *held) setDraining(on bool) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.draining == on {
		return false
	}
	if h.draining = on; on {
		close(h.drained)
	} else {
		h.drained = make(chan struct{})
	}
	return true
}

func (h *held) drain() (on bool, begun <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.draining, h.drained
}

// beginTake is beginCall for a take, which a drain refuses.
func (h *held) beginTake() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.draining {
		h.calls++
	}
	return !h.draining
}

func (h *held) beginCall() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls++
}

// endCall ends a call, which leased the given tasks.
func (h *held) endCall(tasks []work.Task) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls--
	if len(tasks) == 0 {
		h.wake()
		return
	}
	now := time.Now()
	for i := range tasks {
		h.leases[tasks[i].ID.Nonce] = now.Add(tasks[i].Lease)
	}
	h.grown(now)
	h.wake()
}

// settled records an owner's answers.
func (h *held) settled(verb work.Verb, ids []work.ID, answers []work.Answer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, answer := range answers {
		switch {
		case answer.Verdict == work.Applied && verb == work.Extend:
			now := time.Now()
			h.leases[ids[i].Nonce] = now.Add(answer.Lease)
			h.grown(now)
		case answer.Verdict == work.Applied || answer.Verdict == work.Lost:
			delete(h.leases, ids[i].Nonce)
		}
	}
	h.wake()
}

func (h *held) has(id work.ID) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, ok := h.leases[id.Nonce]
	return ok
}

func (h *held) wake() {
	if h.emptied != nil {
		close(h.emptied)
		h.emptied = nil
	}
}

func (h *held) grown(now time.Time) {
	if len(h.leases) >= h.sweepAt {
		h.sweep(now)
	}
}

// sweep drops the leases that have run out, and returns when the last one will.
func (h *held) sweep(now time.Time) (last time.Time) {
	for nonce, deadline := range h.leases {
		if !deadline.After(now) {
			delete(h.leases, nonce)
		} else if deadline.After(last) {
			last = deadline
		}
	}
	h.sweepAt = 2*len(h.leases) + 1024
	return last
}

// count returns the open leases. In a drain it is 0 only once it will stay so.
func (h *held) count() (leases int, draining bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sweep(time.Now())
	if h.draining && h.calls > 0 {
		return max(len(h.leases), 1), true
	}
	return len(h.leases), h.draining
}

// waitIdle returns nil once there is no lease and no call in flight.
func (h *held) waitIdle(ctx context.Context) error {
	for {
		h.mu.Lock()
		last := h.sweep(time.Now())
		if len(h.leases) == 0 && h.calls == 0 {
			h.mu.Unlock()
			return nil
		}
		if h.emptied == nil {
			h.emptied = make(chan struct{})
		}
		emptied := h.emptied
		h.mu.Unlock()

		var expired <-chan time.Time
		if !last.IsZero() {
			expired = time.After(time.Until(last))
		}
		select {
		case <-emptied:
			wake.After(ctx, 5*time.Millisecond) // One sweep for a burst of acks.
		case <-expired:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
