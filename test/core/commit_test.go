package core

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/test/rig"
)

func TestSIGKILLLosesNothing(t *testing.T) {
	t.Parallel()
	const total = 1000
	g := rig.New(t, 1)
	spread(t, g, total, 50, 8)
	s := g.Start("--backoff=10ms")
	open := s.Take(10, rig.Pull{Lease: "1h"})
	s.Nack(rig.Fields{"delay": "1s"}, open[5:]...)
	saved := s.Finish(200, rig.Pull{})
	s.AckSync(saved...)
	unsaved := s.Finish(200, rig.Pull{Lease: "5s"}) // a restart waits out the leases that the last commit has
	s.Kill()

	// The socket file of the killed process is still there.
	s.Restart()
	s.Ack(open[:5]...)
	done, last := map[int64]bool{}, map[string]int64{}
	for _, task := range slices.Concat(open[:5], saved, unsaved) {
		done[task.Offset] = true
	}
	rig.Eventually(t, "the commit to reach the end", func() bool {
		tasks := s.Pull(rig.Pull{Max: 100, Wait: "200ms"})
		for _, task := range tasks {
			if slices.ContainsFunc(saved, func(old rig.Task) bool { return old.Offset == task.Offset }) {
				t.Fatalf("%v came again, though its ack was committed", task)
			}
			if before, ok := last[task.Key]; ok && task.Offset <= before {
				t.Fatalf("%v came after offset %d", task, before)
			}
			done[task.Offset], last[task.Key] = true, task.Offset
		}
		if len(tasks) > 0 {
			s.Ack(tasks...)
		}
		return len(tasks) == 0 && g.Commit(0) == total
	})
	equal(t, "tasks done", len(done), total)
}

func TestSIGTERMCommitsTheLastAcks(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	spread(t, g, 100, 100, 8)
	s := g.Start()
	s.Ack(s.Take(100, rig.Pull{})...)
	s.Stop()
	equal(t, "the commit", g.Commit(0), 100)
}

func TestSyncAckAnswersOnlyOnceKafkaHasIt(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	spread(t, g, 20, 1, 8)
	s := g.Start()
	for want := range int64(20) {
		s.AckSync(s.Next(rig.Pull{}))
		equal(t, "the commit", g.Commit(0), want+1)
	}
}

func TestFirstTaskOfAGroupOnLatestSurvivesSIGKILL(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "old")
	s := g.Start("--start=latest", "--backoff=10ms")
	g.Send(0, "key", "new")
	equal(t, "the first task", s.Next(rig.Pull{Lease: "1s"}).Value, "new")
	s.Kill()
	s.Restart()
	expect(t, s, "new")
	g.WaitCommit(0, 2)
}

func TestCommitOfAnotherToolIsResumedWithAWarning(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "a", "b", "c", "d")
	commitFor(t, g, kadm.Offset{At: 2, LeaderEpoch: -1, Metadata: `{"tool": "other", "done": [3]}`})
	s := g.Start("--start=latest")
	expect(t, s, "c d")
	contains(t, s.Log(), "resuming at the committed offset, without its metadata")
	g.WaitCommit(0, 4)
}
