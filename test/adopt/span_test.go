//go:build kafka

package adopt

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func sendAt(t *testing.T, g *rig.Group, partition int32, stamps ...time.Time) {
	t.Helper()
	for _, stamp := range stamps {
		r := g.Record(partition, "key", "value")
		r.Timestamp = stamp
		g.Kafka.Produce(t, r)
	}
}

// replay runs a sidecar beside a worker until it exits with 0, and returns what
// it delivered, each as "partition/offset", sorted. during may be nil.
func replay(t *testing.T, g *rig.Group, o rig.Options, during func(*rig.Sidecar, *traffic)) (delivered []string) {
	t.Helper()
	o.Env = g.Env()
	s := rig.Launch(t, o)
	tr := &traffic{t: t, processed: map[place][]string{}, counts: map[string]int{}}
	tr.work("replay", s)
	if during != nil {
		during(s, tr)
	}
	if code := s.Wait(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for p, times := range tr.processed {
		delivered = append(delivered, slices.Repeat([]string{fmt.Sprintf("%d/%d", p.partition, p.offset)}, len(times))...)
	}
	slices.Sort(delivered)
	return delivered
}

func requireDelivered(t *testing.T, got []string, want string) {
	t.Helper()
	if strings.Join(got, " ") != want {
		t.Errorf("delivered %v, want [%s]", got, want)
	}
}

func TestEveryFormOfStartAndUntil(t *testing.T) {
	t.Parallel()
	now := time.Now()
	hours := func(n float64) time.Time { return now.Add(time.Duration(n * float64(time.Hour))) }
	at := func(n float64) string { return hours(n).Format(time.RFC3339) }
	topic := rig.New(t, 3) // the last partition stays empty
	sendAt(t, topic, 0, hours(-3), hours(-2), hours(-1))
	sendAt(t, topic, 1, hours(-3))
	old := kadm.Offsets{}
	old.AddOffset(topic.Topic, 0, 2, -1)
	if err := topic.Kafka.Admin(t).CommitAllOffsets(t.Context(), topic.Name, old); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct{ name, start, until, want string }{
		{"earliest", "earliest", "now", "0/0 0/1 0/2 1/0"},
		{"a time", at(-2.5), "now", "0/1 0/2"},
		{"an age", "90m", "now", "0/2"},
		{"a time before the topic", "2001-01-01", "now", "0/0 0/1 0/2 1/0"},
		{"a future start", at(1), "now", ""},
		{"a group with a commit on one partition", "group:" + topic.Name, "now", "0/2 1/0"},
		{"until a time", "earliest", at(-1.5), "0/0 0/1 1/0"},
		{"until a time after the last record", "earliest", at(-0.5), "0/0 0/1 0/2 1/0"},
		{"until a time before the first", "earliest", at(-4), ""},
		{"between two times", at(-2.5), at(-1.5), "0/1"},
		{"until a time before a group's commit", "group:" + topic.Name, at(-4), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			requireDelivered(t, replay(t, topic.Another(), rig.Options{Args: []string{"--start", c.start, "--until", c.until}}, nil), c.want)
		})
	}
}

func TestStartLatestCountsOnlyForANewGroup(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "before")
	s := g.Start("--start", "latest")
	s.Stop()
	g.Send(0, "key", "between")
	s.Restart()
	if task := s.Finish(1, rig.Pull{})[0]; task.Value != "between" {
		t.Errorf("got %v, want the record from between the two runs", task)
	}
	s.Stop()
	requireDelivered(t, replay(t, g, rig.Options{Args: []string{"--start", "group:gone", "--until", "now"}}, nil), "")
}

func TestStartFromAGroupWithoutOffsetsIsRefused(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "value")
	missing := kafkatest.Name("legacy")
	s := rig.Launch(t, rig.Options{Env: g.Env(), Args: []string{"--start", "group:" + missing}})
	if code := s.Wait(); code != 1 {
		t.Errorf("exit code %d, want 1", code)
	}
	requireText(t, s.Log(), missing, "no committed offsets")
	if commit := g.Commit(0); commit != -1 {
		t.Errorf("it committed %d, which a corrected --start would not change", commit)
	}
}

func TestSpanThatCanHoldNothingIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1).Run("run", "--start", "latest", "--until", "now")
	if requireText(t, r.Stderr, "no record between them"); r.Code != 2 {
		t.Errorf("exit code %d, want 2", r.Code)
	}
}

func TestUntilNowLeavesLaterRecordsAndWaitsForOpenTasks(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	g.Send(0, "key", "before")
	s := g.Start("--until", "now")
	task := s.Next(rig.Pull{})
	g.Send(0, "other", "after")
	g.Send(1, "other", "after")
	s.Nack(rig.Fields{"delay": "1s"}, task)
	again := s.Next(rig.Pull{})
	if again.Value != "before" {
		t.Fatalf("got %v, want the retry", again)
	}
	s.Ack(again)
	if code := s.Wait(); code != 0 || g.Commit(0) != 1 || g.Commit(1) > 0 {
		t.Errorf("exit code %d with the commits %d and %d, want 0, and no commit past a later record", code, g.Commit(0), g.Commit(1))
	}
}

func TestFutureUntilWaitsForItsTime(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	kafkatest.Binary(t) // the first use builds it
	until := time.Now().Add(15 * time.Second).Truncate(time.Second)
	sendAt(t, g, 0, until.Add(-time.Minute))
	got := replay(t, g, rig.Options{Args: []string{"--until", until.Format(time.RFC3339)}}, func(_ *rig.Sidecar, tr *traffic) {
		tr.await("replay", 1)
		sendAt(t, g, 0, until.Add(-time.Millisecond), until, until.Add(time.Second))
		sendAt(t, g, 1, until.Add(-time.Second))
	})
	requireDelivered(t, got, "0/0 0/1 1/0")
	if early := time.Until(until); early > 0 {
		t.Errorf("it exited %v early", early)
	}
	if commit := g.Commit(0); commit != 2 {
		t.Errorf("the commit is %d, want 2", commit)
	}
}

// The records and the results are those of the guide's table.
func TestTimestampsOutOfOrder(t *testing.T) {
	t.Parallel()
	g := newGuide(t)
	g.turnTo("`--start`, `--until` and timestamps")
	row := func(name string) []string {
		_, rest, _ := strings.Cut(g.section, g.says("\n| "+name+" |"))
		line, _, _ := strings.Cut(rest, "|\n")
		return strings.Split(line, "|")
	}
	yesterday := time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)
	topic := rig.On(t, g.kafka, 1)
	for _, clock := range row("Stamped") {
		stamp, err := time.Parse("2006-01-02 15:04 ", yesterday+clock)
		if err != nil {
			t.Fatal(err)
		}
		sendAt(t, topic, 0, stamp)
	}

	nine := yesterday + "T09:00:00Z"
	for name, settings := range map[string]string{
		"--until": "until: " + nine,
		"--start": "until: now\nstart: " + nine,
		"before":  "until: now\nkeys: [{pattern: key, before: " + nine + "}]",
		"since":   "until: now\nkeys: [{pattern: key, since: " + nine + "}]",
	} {
		var want []string
		for offset, cell := range row("`" + name + "` 09:00") {
			if strings.Contains(cell, "✓") {
				want = append(want, fmt.Sprint("0/", offset))
			}
		}
		t.Run(name, func(t *testing.T) {
			requireDelivered(t, replay(t, topic.Another(), rig.Options{Settings: settings}, nil), strings.Join(want, " "))
		})
	}
}
