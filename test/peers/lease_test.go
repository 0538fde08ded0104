package peers

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/rig"
)

// longLease outlasts a restart and a session timeout on a busy machine.
const longLease = "20s"

// scene is one running task, and its key's next task behind it.
type scene struct {
	*rig.Group
	t            *testing.T
	owner, other *rig.Sidecar
	task         rig.Task
	stops        []func()
}

func newScene(t *testing.T) *scene {
	sc := &scene{Group: rig.New(t, 1), t: t}
	sc.owner = sc.Start()
	sc.other = sc.Start()
	sc.WaitSettled(1, sc.owner, sc.other)
	if len(owned(sc.owner)) == 0 {
		sc.owner, sc.other = sc.other, sc.owner
	}
	sc.Send(0, "key", "first", "second")
	return sc
}

// run has a worker beside s take the first task, while others keep asking for it.
func (sc *scene) run(s *rig.Sidecar) {
	sc.task = s.Next(rig.Pull{Key: "key", Lease: longLease})
	waitMarked(sc.Group, s, sc.task)
	sc.stops = append(sc.stops, hold(sc.t, s, sc.task), forbid(sc.t, sc.owner, "key"), forbid(sc.t, sc.other, "key"))
}

// finish requires that the ack counts, and that the second task comes only then.
func (sc *scene) finish(s *rig.Sidecar) {
	s.Extend(sc.task)
	waitMarked(sc.Group, s, sc.task) // The new owner is handing out tasks.
	s.None(300*time.Millisecond, rig.Pull{Key: "key"})
	for _, stop := range sc.stops {
		stop()
	}
	s.Ack(sc.task)
	if next := s.Next(rig.Pull{Key: "key"}); next.Value != "second" || next.Attempt != 1 {
		sc.t.Errorf("after the ack came %v", next)
	}
	sc.WaitCommit(0, 1)
}

func drain(t *testing.T, s *rig.Sidecar) {
	t.Helper()
	if err := s.Call(http.MethodPost, "/v1/drain", nil, nil); err != nil {
		t.Fatal(err)
	}
}

func TestLeaseFollowsItsPartition(t *testing.T) {
	t.Parallel()
	sc := newScene(t)
	sc.run(sc.owner)
	drain(t, sc.owner)
	rig.Eventually(t, "the partition to move", func() bool { return len(owned(sc.other)) == 1 })
	sc.owner.Extend(sc.task)
	if self := sc.owner.Self(); self.Leases != 1 || !self.Draining {
		t.Errorf("the old owner reports %+v", self)
	}
	if err := sc.owner.Call(http.MethodDelete, "/v1/drain", nil, nil); err != nil {
		t.Fatal(err)
	}
	sc.finish(sc.owner)
}

func TestLeaseOutlivesEveryOtherMember(t *testing.T) {
	t.Parallel()
	sc := newScene(t)
	sc.run(sc.other)
	// Draining keeps the partition away from the worker's own sidecar.
	drain(t, sc.other)
	old := []*rig.Sidecar{sc.owner, sc.Start()}
	for _, s := range old {
		sc.stops = append(sc.stops, forbid(t, sc.Start(), "key"))
		s.Stop()
	}
	if err := sc.other.Call(http.MethodDelete, "/v1/drain", nil, nil); err != nil {
		t.Fatal(err)
	}
	sc.finish(sc.other)
}

func TestLeaseOutlivesACrash(t *testing.T) {
	t.Parallel()
	for name, choose := range map[string]func(*scene) (worker, victim *rig.Sidecar){
		"of its own sidecar":        func(sc *scene) (_, _ *rig.Sidecar) { return sc.other, sc.other },
		"of the owner":              func(sc *scene) (_, _ *rig.Sidecar) { return sc.other, sc.owner },
		"of a sidecar that is both": func(sc *scene) (_, _ *rig.Sidecar) { return sc.owner, sc.owner },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sc := newScene(t)
			beside, victim := choose(sc)
			sc.run(beside)
			if victim.Kill(); victim == beside {
				victim.Restart()
			}
			sc.finish(beside)
		})
	}
}

func TestTaskOfADeadWorkerComesAgainAfterItsLease(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	sc := newScene(t)
	asked := time.Now()
	first := sc.other.Next(rig.Pull{Key: "key", Lease: lease.String()})
	sc.owner.Stop()
	again := sc.other.Next(rig.Pull{Key: "key"})
	if waited := time.Since(asked); again.Offset != first.Offset || again.Attempt != 2 || waited < lease {
		t.Errorf("%v came after %v", again, waited)
	}
	if lost := sc.other.Settle("ack", nil, first); len(lost) != 1 {
		t.Error("the old id could still ack")
	}
}

func TestMoveWithOneTaskRunningAndOneInBackoff(t *testing.T) {
	t.Parallel()
	sc := newScene(t)
	sc.run(sc.other)
	sc.Send(0, "failing", "")
	failed := sc.owner.Next(rig.Pull{Key: "failing"})
	sc.owner.Nack(rig.Fields{"delay": "3s"}, failed)
	sc.owner.Restart()
	sc.WaitSettled(1, sc.owner, sc.other)

	retry := sc.owner.Next(rig.Pull{Key: "failing"})
	if retry.Offset != failed.Offset || retry.Attempt != 2 {
		t.Errorf("the retry is %v", retry)
	}
	rebalances := sc.other.Self().Rebalances
	sc.other.None(time.Second, rig.Pull{Key: "failing"})
	sc.owner.Ack(retry)
	sc.finish(sc.other)
	if now := sc.other.Self().Rebalances; now != rebalances {
		t.Errorf("%d more rebalances after the group settled", now-rebalances)
	}
}

func TestAnyMemberNamesThePodThatHoldsATask(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	owner := g.Start("--name=the-owner")
	holder, asked := g.Start("--name=the-holder"), g.Start("--name=the-third")
	g.WaitSettled(1, owner, holder, asked)
	g.Send(0, "key", "first", "second")
	holder.Next(rig.Pull{})

	if list := asked.Run("task", "list", "--json").OK(); !strings.Contains(list, "the-holder") || !strings.Contains(list, "the-owner") {
		t.Errorf("task list:\n%s", list)
	}
	if streams := asked.Status().Streams; len(streams) != 1 || streams[0].Running != 1 || streams[0].Backlog != 2 {
		t.Errorf("streams: %+v", streams)
	}
}
