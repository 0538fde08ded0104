package relay

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/test/linktest"
)

func TestPullsTakeFromAllOwnersInTurn(t *testing.T) {
	t.Parallel()
	a, b, c := newPod(t, "a"), newPod(t, "b"), newPod(t, "c")
	join(a, b, c)
	for i, p := range []*pod{a, b, c} {
		p.local.add(int32(i), 100_000)
	}
	seen := map[int32]int{}
	eventually(t, "a task from each owner", func() bool { seen[a.one().Partition]++; return len(seen) == 3 })
	clear(seen)
	for range 30 {
		for _, task := range a.pull(2, time.Minute) {
			seen[task.Partition]++
		}
	}
	if seen[0] < 10 || seen[1] < 10 || seen[2] < 10 {
		t.Errorf("tasks by partition: %v", seen)
	}
}

func TestManyPullsShareOneAwaitThatEndsWithThem(t *testing.T) {
	t.Parallel()
	a, b := newPod(t, "a"), newPod(t, "b")
	join(a, b)
	var wg sync.WaitGroup
	var got atomic.Int32
	for range 20 {
		wg.Go(func() { got.Add(int32(len(a.pull(1, time.Minute)))) })
	}
	eventually(t, "all pulls wait", func() bool { return a.local.watching() == 20 && b.local.watching() > 0 })
	if awaits, takes := b.local.watching(), b.local.askedBy("a"); awaits != 1 || takes != 0 {
		t.Errorf("the idle peer has %d awaits and had %d takes", awaits, takes)
	}
	b.local.add(1, 20)
	wg.Wait()
	if got.Load() != 20 {
		t.Errorf("%d tasks came", got.Load())
	}
	a.pull(1, 600*time.Millisecond)
	eventually(t, "the await ends", func() bool { return b.local.watching() == 0 })
}

func TestPullWithoutWaitGetsAPeersTask(t *testing.T) {
	t.Parallel()
	a, b := newPod(t, "a"), newPod(t, "b")
	join(a, b)
	// A probe is given up after half a second, which a busy machine can exceed.
	got := 0
	for range 10 {
		b.local.add(1, 1-b.local.queued())
		got += len(a.pull(5, 0))
	}
	if got < 8 {
		t.Errorf("%d of 10 pulls got the task", got)
	}
}

func TestWaitingPullFindsANewMember(t *testing.T) {
	t.Parallel()
	a, b := newPod(t, "a"), newPod(t, "b")
	join(a)
	b.local.add(1, 1)
	got := make(chan []work.Task)
	go func() { got <- a.pull(1, time.Minute) }()
	eventually(t, "the pull waits", func() bool { return a.local.watching() == 1 })
	// The owner's view is behind, so it refuses at first.
	a.SetView(viewOf(a, []*pod{a, b}, a, b))
	eventually(t, "a refusal", a.router.Table().Peers[0].Failing)
	b.SetView(viewOf(b, []*pod{a, b}, a, b))
	if len(<-got) != 1 {
		t.Error("no task came")
	}
}

func TestFrozenPeerDoesNotStallLocalTasksNorKeepItsLeases(t *testing.T) {
	t.Parallel()
	a, b := newPod(t, "a"), newPod(t, "b")
	join(a, b)
	b.local.leasing = func() {
		b.link.Set(linktest.Frozen)
		a.local.add(0, 1)
	}
	b.local.add(1, 1)
	if id := a.one(); id.Partition != 0 {
		t.Errorf("got %#v", id)
	}
	b.link.Set(linktest.Up)
	eventually(t, "the lease is released", func() bool { return b.local.queued() == 1 })
}

func TestTaskOfAWorkerThatHungUpIsReleased(t *testing.T) {
	t.Parallel()
	a, b := newPod(t, "a"), newPod(t, "b")
	join(a, b)
	var gone atomic.Bool
	b.local.leasing = func() { gone.Store(true) }
	b.local.add(1, 1)
	pull := work.Pull{Take: work.Take{Max: 1}, Wait: time.Hour, Gone: gone.Load}
	if tasks, _, err := a.await(t.Context(), pull); len(tasks) > 0 || err != nil {
		t.Fatalf("Pull = %v, %v", tasks, err)
	}
	eventually(t, "the lease is released", func() bool { return b.local.queued() == 1 })

	a.local.add(0, 1)
	if tasks, _, _ := a.await(t.Context(), pull); len(tasks) > 0 || a.local.running() > 0 {
		t.Error("a local task was leased to a worker that had gone")
	}
}

func TestWaitingPullNoticesAHangUp(t *testing.T) {
	t.Parallel()
	a := newPod(t, "a")
	gone := func() bool { return a.local.watching() == 1 }
	tasks, _, err := a.await(t.Context(), work.Pull{Take: work.Take{Max: 1}, Wait: time.Hour, Gone: gone})
	if len(tasks) > 0 || err != nil || a.local.watching() != 0 {
		t.Errorf("Pull = %v, %v", tasks, err)
	}
}

// instant is a dispatcher that allocates nothing.
type instant struct {
	*dispatcher
	tasks   []work.Task
	answers []work.Answer
}

func (i instant) Take(context.Context, work.Take) ([]work.Task, error) { return i.tasks, nil }
func (i instant) Settle(context.Context, work.Settle) ([]work.Answer, error) {
	return i.answers, nil
}

func localCycle(t testing.TB) func() {
	ids := []work.ID{{Attempt: 1, Nonce: 1}}
	a := newPod(t, "a", func(cfg *Config) {
		cfg.Local = instant{tasks: []work.Task{{ID: ids[0], Lease: time.Minute}}, answers: []work.Answer{{Verdict: work.Applied}}}
	})
	join(a)
	share := a.cfg.Budget.NewShare()
	return func() {
		_, _ = a.Pull(context.Background(), work.Pull{Take: work.Take{Max: 1}, Wait: time.Minute, Share: share})
		share.Release()
		_, _ = a.Settle(context.Background(), work.Settle{Verb: work.Ack, IDs: ids})
	}
}

func TestLocalPathAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(1000, localCycle(t)); n != 0 {
		t.Errorf("%v allocations for a pull and an ack", n)
	}
}

func BenchmarkLocalPullAndAck(b *testing.B) {
	cycle := localCycle(b)
	for b.Loop() {
		cycle()
	}
}

func BenchmarkRelayedPullAndAck(b *testing.B) {
	worker, owner := newPod(b, "a"), newPod(b, "b", func(cfg *Config) { cfg.PeerAdvertise = "" })
	join(worker, owner)
	for b.Loop() {
		if owner.local.queued() < 2 {
			owner.local.add(1, 1000)
		}
		worker.settle(work.Ack, worker.one())
	}
}
