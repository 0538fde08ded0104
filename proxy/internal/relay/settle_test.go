package relay

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/group"
	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/test/linktest"
)

func TestSettleReachesEachOwnerAndNamesTheLost(t *testing.T) {
	t.Parallel()
	a, b := newPod(t, "a"), newPod(t, "b")
	join(a, b)
	a.local.add(0, 1)
	b.local.add(1, 1)
	stale, nowhere := work.ID{Partition: 1, Attempt: 2, Nonce: 1}, work.ID{Partition: 2, Attempt: 1, Nonce: 2}
	lost := a.settle(work.Ack, a.one(), stale, a.one(), nowhere)
	if len(lost) != 2 || !slices.Contains(lost, stale) || !slices.Contains(lost, nowhere) {
		t.Errorf("lost = %#v", lost)
	}
	if a.local.running()+b.local.running()+a.Self().Leases != 0 {
		t.Error("a lease is still open")
	}
	_, err := a.Settle(t.Context(), work.Settle{Verb: work.Nack, IDs: []work.ID{stale}, Dead: true})
	if !errors.Is(err, work.ErrNoDeadLetter) {
		t.Errorf("a dead nack got %v", err)
	}
}

func TestRedrivenIDGoesToTheOwnerOfTheDeadLetterPartition(t *testing.T) {
	t.Parallel()
	a, b := newPod(t, "a"), newPod(t, "b")
	for _, p := range []*pod{a, b} {
		view := viewOf(p, []*pod{a, b}, a)
		view.Owners[group.Partition{Topic: "dead"}] = "b"
		p.SetView(view)
	}
	id := work.ID{Redriven: true, Attempt: 1, Nonce: 1}
	locked(b.local, func() bool { b.local.leased[id] = work.Task{}; return true })
	if lost := a.settle(work.Ack, id); len(lost) > 0 || b.local.running() > 0 {
		t.Errorf("lost = %v", lost)
	}
}

func TestSettleWaitsOutAChangeOfOwner(t *testing.T) {
	t.Parallel()
	a, b, c := newPod(t, "a"), newPod(t, "b"), newPod(t, "c")
	join(a, b)
	a.local.add(0, 1)
	b.local.add(1, 1)
	ids := []work.ID{a.one(), a.one()}
	b.link.Set(linktest.Frozen)
	done := make(chan []work.ID)
	go func() { done <- a.settle(work.Ack, ids...) }()
	eventually(t, "the local id is acked meanwhile", func() bool { return a.local.running() == 0 })

	// The last partition is in transit, which is not the same as missing.
	asked := a.local.askedBy("a")
	assign([]*pod{a, c}, a, nil)
	eventually(t, "some retries", func() bool { return a.local.askedBy("a") > asked+2 })
	assign([]*pod{a, c}, a, c)
	eventually(t, "the new owner says later", func() bool { return c.local.askedBy("a") > 1 })
	b.local.moveLeases(c.local)
	if lost := <-done; len(lost) > 0 || c.local.running() > 0 {
		t.Errorf("lost = %v", lost)
	}
}

func TestOwnerThatIsCutOffMeansUnavailable(t *testing.T) {
	t.Parallel()
	a := newPod(t, "a", func(cfg *Config) { cfg.SessionTimeout = 300*time.Millisecond - ownerGrace })
	b := newPod(t, "b")
	join(a, b)
	b.local.add(1, 1)
	id := a.one()
	b.link.Set(linktest.Cut)
	if lost, err := a.Settle(t.Context(), work.Settle{Verb: work.Extend, IDs: []work.ID{id}}); len(lost) > 0 || !errors.Is(err, work.ErrUnavailable) {
		t.Errorf("Settle = %v, %v", lost, err)
	}
	eventually(t, "the cut is reported", func() bool { self := a.Self(); return self.PeersUnreachable == 1 && len(self.Problems) == 1 })
	b.link.Set(linktest.Up)
	eventually(t, "the report ends", func() bool { self := a.Self(); return self.PeersUnreachable+len(self.Problems) == 0 })
}

func TestWithPeersOffALeaseDoesNotFollowItsPartition(t *testing.T) {
	t.Parallel()
	off, on := newPod(t, "off", peersOff), newPod(t, "on")
	join(off, on)
	off.local.add(0, 2)
	on.local.add(1, 2)
	ids := []work.ID{off.one(), on.one()}
	assign([]*pod{off, on}, on, off)
	for i, p := range []*pod{off, on} {
		if lost := p.settle(work.Extend, ids[i]); ids[i].Partition != int32(i) || len(lost) != 1 || p.Self().Leases != 0 {
			t.Errorf("%s: lost = %v", p.self.Name, lost)
		}
	}
}
