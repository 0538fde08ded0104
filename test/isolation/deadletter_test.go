package isolation

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

type letter struct {
	Key, Value, Reason string
	Offset             int64
	Attempts           int
	Pointer            bool
}

// letters lists the group's dead letters that have not been redriven.
func letters(t *testing.T, g *rig.Group, flag string) (list []letter) {
	t.Helper()
	for line := range strings.Lines(g.Run("dlq", "list", flag, "--json", "--payloads").OK()) {
		var l letter
		check(t, json.Unmarshal([]byte(line), &l))
		list = append(list, l)
	}
	return list
}

func deadLetterFlag(t *testing.T, g *rig.Group, configs ...string) string {
	return "--dead-letter-topic=" + g.Kafka.Topic(t, 2, configs...)
}

func wantTask(t *testing.T, task rig.Task, value string, attempt int) rig.Task {
	t.Helper()
	if task.Value != value || task.Attempt != attempt {
		t.Fatalf("got %v with the value %.40q, want %.40q at attempt %d", task, task.Value, value, attempt)
	}
	return task
}

var atOnce = rig.Fields{"reason": "it is poison", "delay": 0}

func TestAPoisonTaskDiesAndIsRedrivenToItsGroupAlone(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	dead := deadLetterFlag(t, g)
	poison := g.Record(0, "key", "poison")
	poison.Headers = []kgo.RecordHeader{{Key: "keyfan-redrive", Value: []byte("0")}}
	g.Kafka.Produce(t, poison, g.Record(0, "key", "next"))
	s, bystander := g.Start(dead, "--max-attempts=3"), g.Another().Start(dead)
	bystander.Finish(2, rig.Pull{})

	first := wantTask(t, s.Next(rig.Pull{}), "poison", 1)
	s.Nack(atOnce, first)
	s.Release(wantTask(t, s.Next(rig.Pull{}), "poison", 2))
	wantTask(t, s.Next(rig.Pull{Lease: "100ms"}), "poison", 2) // expires
	s.Nack(atOnce, wantTask(t, s.Next(rig.Pull{}), "poison", 3))
	s.Ack(wantTask(t, s.Next(rig.Pull{}), "next", 1))
	g.WaitCommit(0, 2)
	want := []letter{{Key: "key", Value: "poison", Reason: "it is poison", Attempts: 3}}
	if got := letters(t, g, dead); !slices.Equal(got, want) {
		t.Fatalf("dead letters: %+v", got)
	}
	s.WaitMetric(1, "keyfan_tasks_total", `outcome="dead"`)

	g.Run("dlq", "redrive", dead, "--all").OK()
	g.Run("dlq", "redrive", dead, "--all").OK()
	again := wantTask(t, s.Next(rig.Pull{}), "poison", 1)
	if again.Topic != g.Topic || again.Offset != 0 || !again.Timestamp.Equal(first.Timestamp) || len(again.Headers) != 1 {
		t.Errorf("the redriven task is %+v, and was %+v", again.Pair, first.Pair)
	}

	// Dying again makes a new dead letter, which outlasts a restart once redriven.
	s.Nack(rig.Fields{"dead": true, "reason": "still poison"}, again)
	s.WaitMetric(2, "keyfan_tasks_total", `outcome="dead"`)
	if got := letters(t, g, dead); len(got) != 1 || got[0].Reason != "still poison" {
		t.Fatalf("dead letters: %+v", got)
	}
	s.Stop()
	g.Run("dlq", "redrive", dead, "--key=key").OK()
	s.Restart()
	s.Ack(wantTask(t, s.Next(rig.Pull{}), "poison", 1))
	s.None(time.Second, rig.Pull{})
	bystander.None(0, rig.Pull{})
}

func TestAttemptsAreCountedAcrossRebalances(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	dead := deadLetterFlag(t, g)
	g.Send(0, "key", "poison", "next")
	s := g.Start(dead, "--max-attempts=3")
	for attempt := 1; attempt <= 3; attempt++ {
		s.Nack(atOnce, wantTask(t, s.Next(rig.Pull{}), "poison", attempt))
		next := g.Start(dead, "--max-attempts=3")
		s.Stop()
		s = next
	}
	s.Ack(wantTask(t, s.Next(rig.Pull{}), "next", 1))
	if got := letters(t, g, dead); len(got) != 1 || got[0].Attempts != 3 {
		t.Errorf("dead letters: %+v", got)
	}
}

func TestALargeRecordWithAHugeReasonIsDeadLettered(t *testing.T) {
	t.Parallel()
	const limit = 200_000
	g := rig.New(t, 1)
	dead := deadLetterFlag(t, g, "max.message.bytes=200000")
	var noise strings.Builder
	for noise.Len() < limit {
		noise.WriteString(rand.Text())
	}
	values := []string{noise.String()[:limit-600], noise.String()}
	g.Send(0, "key", values...)
	s := g.Start(dead)
	for _, value := range values {
		s.Nack(rig.Fields{"dead": true, "reason": strings.Repeat("r", 1<<20)}, wantTask(t, s.Next(rig.Pull{}), value, 1))
	}
	g.WaitCommit(0, 2)
	got := letters(t, g, dead)
	if len(got) != 2 || got[0].Pointer || !got[1].Pointer || !strings.HasPrefix(got[0].Reason, "rrr") || len(got[0].Reason) > kib {
		t.Fatalf("%d dead letters, want one whole with a short reason, then a pointer", len(got))
	}
	g.Run("dlq", "redrive", dead, "--all").OK()
	for _, value := range values {
		s.Ack(wantTask(t, s.Next(rig.Pull{}), value, 1))
	}
}

func TestAMissingDeadLetterTopicLosesNothing(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	topic := kafkatest.Name("dead")
	dead := "--dead-letter-topic=" + topic
	g.Send(0, "key", "poison", "next")
	s := g.Start(dead, "--max-attempts=1")
	s.WaitLog("does not exist")
	s.Nack(atOnce, s.Next(rig.Pull{}))
	rig.Eventually(t, "a failed write", func() bool { return s.Metric("keyfan_dead_letter_failures_total") > 0 })

	// The key waits, and no other does.
	g.Send(0, "other", "other")
	s.AckSync(wantTask(t, s.Next(rig.Pull{}), "other", 1))
	if out := s.Run("task", "list").OK(); !strings.Contains(out, "dead-letter") {
		t.Errorf("task list does not say why the key waits:\n%s", out)
	}
	s.Restart()
	s.WaitJoined()
	s.None(time.Second, rig.Pull{})
	if commit := g.Commit(0); commit != 0 {
		t.Fatalf("the commit is %d, past a task that is not in the dead-letter topic", commit)
	}

	g.Kafka.CreateTopic(t, topic, 1)
	s.Ack(wantTask(t, s.Next(rig.Pull{}), "next", 1))
	g.WaitCommit(0, 3)
	g.Run("dlq", "redrive", dead, "--all").OK()
	wantTask(t, s.Next(rig.Pull{}), "poison", 1)
}

func TestACompactedDeadLetterTopicGetsAWarning(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Start(deadLetterFlag(t, g, "cleanup.policy=compact")).WaitLog("only the newest dead letter")
}
