package relay

import (
	"testing"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/budget"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

func TestWaitingPullsHoldNoReplyMemory(t *testing.T) {
	t.Parallel()
	a := newPod(t, "a")
	got := make(chan []work.Task)
	go func() { got <- a.pull(1000, time.Minute) }()
	eventually(t, "the pull waits", func() bool { return a.local.watching() == 1 })
	other := a.cfg.Budget.NewShare()
	if room, _ := other.Reserve(); room != budget.MostShare {
		t.Errorf("beside a waiting pull, a reply gets %d bytes", room)
	}
	other.Release()
	a.local.add(0, 1)
	if len(<-got) != 1 {
		t.Error("no task came")
	}
}

func TestPullGetsFewerTasksWhereReplyMemoryIsShort(t *testing.T) {
	t.Parallel()
	a := newPod(t, "a")
	a.local.add(0, 2000)
	all := len(a.pull(1000, 0))
	a.cfg.Budget.NewShare().Fill(2*budget.MostShare, 0)
	if fewer := len(a.pull(1000, 0)); all != 1000 || fewer == 0 || fewer > 200 {
		t.Errorf("a pull got %d tasks alone, and %d beside large replies", all, fewer)
	}
}

func TestPullWaitsForReplyMemory(t *testing.T) {
	t.Parallel()
	for name, owner := range map[string]int32{"own task": 0, "peer's task": 1} {
		pods := []*pod{newPod(t, "a"), newPod(t, "b")}
		a := pods[0]
		join(pods...)
		pods[owner].local.add(owner, 1)
		other := a.cfg.Budget.NewShare()
		other.Fill(1<<30, 0)
		if tasks := a.pull(1, 0); len(tasks) > 0 {
			t.Errorf("%s: it came with no memory for the reply", name)
		}
		got := make(chan []work.Task)
		go func() { got <- a.pull(1, time.Minute) }()
		eventually(t, "the pull stands in line", func() bool { return a.cfg.Budget.Waiting() == 1 })
		if pods[owner].local.running() > 0 || a.local.watching() > 0 {
			t.Errorf("%s: a pull without memory leases, or counts as idle", name)
		}
		other.Release()
		if len(<-got) != 1 {
			t.Errorf("%s: it never came", name)
		}
	}
}

// A pull keeps its share while it asks a peer, so the peer's own pulls must not hold up the answer.
func TestOwnerServesPeersWhileItsWorkersLackReplyMemory(t *testing.T) {
	t.Parallel()
	a, b := newPod(t, "a"), newPod(t, "b")
	join(a, b)
	b.cfg.Budget.NewShare().Fill(1<<30, 0)
	b.local.add(1, 1)
	if len(a.pull(1, time.Minute)) != 1 {
		t.Error("no task came")
	}
}
