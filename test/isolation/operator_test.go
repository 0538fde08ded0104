//go:build kafka

package isolation

import (
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/unfinished"
	"github.com/keyfan/keyfan/test/rig"
)

func TestAnOperatorFreesStuckKeysFromAnyMember(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	dead := deadLetterFlag(t, g)
	s, other := g.Start(dead), g.Start(dead)
	g.WaitSettled(2, s, other)
	old := g.Record(0, "failing", "bad")
	old.Timestamp = time.Now().Add(-time.Hour)
	g.Kafka.Produce(t, old, g.Record(0, "failing", "good"))
	g.Send(1, "hanging", "hangs", "second", "third")
	later := rig.Fields{"reason": "no such node", "delay": "1h"}
	s.Nack(later, s.Next(rig.Pull{Key: "failing"}))
	hanging := s.Next(rig.Pull{Key: "hanging"})

	var list unfinished.KeyList
	rig.Eventually(t, "both keys with their backlogs", func() bool {
		other.Run("task", "list", "--json").JSON(&list)
		return len(list.Keys) == 2 && list.Keys[0].Backlog == 2 && list.Keys[1].Backlog == 3
	})
	if k := list.Keys[0]; string(k.Key) != "failing" || k.Waiting != unfinished.WaitBackoff || k.Attempt != 1 ||
		k.Reason != "no such node" || k.Age < time.Hour || k.RetryIn < 50*time.Minute {
		t.Errorf("the worst key: %+v", k)
	}
	if k := list.Keys[1]; k.Waiting != unfinished.WaitRunning || k.Running != 1 || k.Partition != 1 {
		t.Errorf("the second key: %+v", k)
	}

	other.Run("task", "retry", "--key=failing").OK()
	s.Nack(later, wantTask(t, s.Next(rig.Pull{}), "bad", 2))

	if r := other.Run("task", "skip", "--partition=0", "--offset=0"); r.Code != 1 || !strings.Contains(r.Stderr, "1 task at offset 0") {
		t.Errorf("a skip without an answer: %+v", r)
	}
	s.None(0, rig.Pull{})
	other.Run("task", "skip", "--partition=0", "--offset=0", "--dead", "--reason=malformed", "--yes").OK()
	s.Ack(wantTask(t, s.Next(rig.Pull{}), "good", 1))

	other.Run("task", "skip", "--partition=1", "--offset=0", "--yes").OK()
	if len(s.Settle("extend", nil, hanging)) != 1 {
		t.Error("the worker of a skipped task kept its lease")
	}
	wantTask(t, s.Next(rig.Pull{}), "second", 1)
	if got := letters(t, g, dead); len(got) != 1 || got[0].Value != "bad" || !strings.Contains(got[0].Reason, "malformed") {
		t.Errorf("dead letters: %+v", got)
	}
}

func TestSkippingAFloodLargerThanTheBuffer(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--dead=false", "--dead"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			const flood = 1000
			w := newWorkload(t)
			for range flood {
				w.write("flood", 4*kib)
			}
			w.flush()
			before := time.Now().Add(time.Second).Truncate(time.Second)
			keep := w.Record(0, "flood", "keep")
			keep.Timestamp = before
			w.Kafka.Produce(t, keep)
			dead := deadLetterFlag(t, w.Group)
			options := small.options("")
			options.Args = append(options.Args, dead)
			s := w.StartWith(options)
			s.Next(rig.Pull{})
			jam{workload: w, sidecar: s}.passLive()

			var done unfinished.Result
			s.Run("task", "skip", "--key=flood", "--before", before.Format(time.RFC3339), flag, "--yes", "--json").JSON(&done)
			if done.Running != 1 || done.Tasks < flood || done.Tasks > flood+1 {
				t.Errorf("skipped %+v", done)
			}
			s.Ack(wantTask(t, s.Next(rig.Pull{}), "keep", 1))
			w.WaitCommit(0, flood+2)
			want := map[string]int{"--dead": flood}[flag]
			if got := len(letters(t, w.Group, dead)); got != want {
				t.Errorf("%d dead letters, want %d", got, want)
			}
		})
	}
}

// No worker is pulling, so the scan has stopped early in the flood.
func TestSkippingAFloodThatHasNotBeenScanned(t *testing.T) {
	t.Parallel()
	w := newWorkload(t)
	for i := range 2000 {
		if w.write("flood", 4*kib); i%100 == 0 {
			w.write("other", 100)
		}
	}
	w.flush()
	s := w.StartWith(small.options(""))
	rig.Eventually(t, "the buffer to fill", func() bool { return s.Self().BufferBytes > int64(small.buffer)/2 })
	var done unfinished.Result
	s.Run("task", "skip", "--key=flood", "--yes", "--json").JSON(&done)
	if !done.Estimated {
		t.Errorf("%+v passes for an exact count", done)
	}
	s.WaitMetric(20, "keyfan_backlog_tasks")
	w.finished["flood"] = 2000
	w.write("flood", 100)
	w.finishAll(s)
}
