//go:build kafka

package isolation

import (
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/rig"
)

// overridden runs a command, and requires that within 5 s each member has n overrides.
func overridden(t *testing.T, g *rig.Group, members []*rig.Sidecar, n int, args ...string) {
	t.Helper()
	if args[0] != "resume" {
		args = append(args, "--reason=an incident", "--requester=oncall")
	}
	g.Run(args...).OK()
	deadline := time.Now().Add(5 * time.Second)
	for _, s := range members {
		rig.Eventually(t, "the overrides to change", func() bool {
			late := time.Now().After(deadline)
			changed := len(s.Self().Overrides) == n
			if late && !changed {
				t.Fatalf("after 5 s a member has not heard of keyfan %q", args)
			}
			return changed
		})
	}
}

func TestAPauseReachesEveryMemberAndOutlastsThemAll(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	dead := deadLetterFlag(t, g)
	members := []*rig.Sidecar{g.Start(dead, "--max-attempts=2"), g.Start(dead, "--max-attempts=2")}
	s := members[0]
	g.WaitSettled(2, members...)
	g.Send(0, "tenant.a", "failed", "next")
	running := s.Next(rig.Pull{})

	overridden(t, g, members, 1, "pause", "tenant.*")
	s.Extend(running) // what runs goes on
	s.Nack(atOnce, running)
	g.Send(1, "tenant.b", "paused")
	onlyOthers := func() {
		t.Helper()
		for p := range int32(2) {
			g.Send(p, "other", "other")
			s.Ack(wantTask(t, s.Next(rig.Pull{}), "other", 1))
		}
		s.None(300*time.Millisecond, rig.Pull{})
	}
	onlyOthers()
	for _, want := range []string{"tenant.*", "paused", "an incident", "oncall"} {
		if out := members[1].Run("status").OK(); !strings.Contains(out, want) {
			t.Errorf("status lacks %q:\n%s", want, out)
		}
	}
	if out := s.Run("task", "list").OK(); strings.Count(out, "paused") != 2 {
		t.Errorf("task list does not show both keys as paused:\n%s", out)
	}

	members[0].Stop()
	members[1].Stop()
	members[0].Restart()
	onlyOthers() // from its first moment
	members[1].Restart()
	g.WaitSettled(2, members...)
	onlyOthers()

	overridden(t, g, members, 0, "resume", "tenant.*")
	s.Ack(wantTask(t, s.Next(rig.Pull{Key: "tenant.a"}), "failed", 2))
	s.Ack(wantTask(t, s.Next(rig.Pull{Key: "tenant.a"}), "next", 1))
	s.Ack(wantTask(t, s.Next(rig.Pull{}), "paused", 1))
}

func TestAPausedStreamResumesByItself(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "value")
	var pause struct{ Expires time.Time }
	g.Run("pause", "--stream=default", "--for=6s", "--reason=an incident", "--json").JSON(&pause)
	s := g.Start()
	wantTask(t, s.Next(rig.Pull{}), "value", 1)
	if early := time.Until(pause.Expires); early > 0 {
		t.Errorf("the task came %v before the pause ended", early)
	}
	s.WaitMetric(0, "keyfan_overrides")
}

func TestAPausedFloodHoldsUpNoOtherKey(t *testing.T) {
	t.Parallel()
	w := newWorkload(t)
	for i := range 2000 {
		w.write(numbered("flood-", i%50), 2*kib)
	}
	w.flush()
	overridden(t, w.Group, nil, 1, "pause", "flood-*")
	s := w.StartWith(small.options(""))
	j := jam{workload: w, sidecar: s, unblock: func() { overridden(t, w.Group, nil, 0, "resume", "--all") }}
	j.passLive()
	j.drain()
}

func TestLimitsTightenAndEnd(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	s := g.Start("--concurrency=4")
	members := []*rig.Sidecar{s}
	overridden(t, g, members, 1, "limit", "narrow", "--concurrency=2")
	overridden(t, g, members, 2, "limit", "few.*", "--max-in-flight=3")
	overridden(t, g, members, 3, "limit", "slow.*", "--rate=10/s")
	overridden(t, g, members, 4, "limit", "rare.*", "--key-rate=1/h")
	overridden(t, g, members, 5, "limit", "--stream=default", "--concurrency=100") // looser, so of no effect

	g.Send(0, "slow.a", repeat(15)...)
	g.Send(0, "slow.b", repeat(15)...)
	wantRate(t, s, 30, 10, rig.Pull{})

	for _, key := range []string{"narrow", "few.a", "few.b", "rare.a", "rare.b", "free"} {
		g.Send(0, key, repeat(5)...)
	}
	running := map[string]int{}
	for _, task := range s.Take(2+3+2+4, rig.Pull{}) {
		family, _, _ := strings.Cut(task.Key, ".")
		running[family]++
	}
	if running["narrow"] != 2 || running["few"] != 3 || running["rare"] != 2 || running["free"] != 4 {
		t.Errorf("running: %v", running)
	}
	s.None(300*time.Millisecond, rig.Pull{})

	overridden(t, g, members, 0, "resume", "--all")
	s.Take(6*4-11, rig.Pull{})
	s.None(0, rig.Pull{})
}

func TestAnOverrideOnAMisspeltStreamIsAProblem(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	s := g.Start()
	overridden(t, g, []*rig.Sidecar{s}, 1, "pause", "--stream=defualt")
	if problems := strings.Join(s.Self().Problems, "\n"); !strings.Contains(problems, `unknown stream "defualt"`) {
		t.Errorf("problems: %q", problems)
	}
}
