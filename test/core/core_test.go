// Package core tests the main job on the real binary: a topic in, and only the
// matching tasks out.
package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// quiet is how long a pull waits for a task that must not come.
const quiet = 500 * time.Millisecond

func TestMain(m *testing.M) {
	kafkatest.RunAtOnce(10)
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// values joins the tasks' values with spaces.
func values(tasks []rig.Task) string {
	var all []string
	for _, task := range tasks {
		all = append(all, task.Value)
	}
	return strings.Join(all, " ")
}

// expect finishes the tasks with these values, in this order, and requires that no other follows.
func expect(t *testing.T, s *rig.Sidecar, want string) {
	t.Helper()
	equal(t, "the tasks", values(s.Finish(len(strings.Fields(want)), rig.Pull{})), want)
	s.None(quiet, rig.Pull{})
}

// spread writes n records to partition 0, going round so many keys. Each value has size bytes.
func spread(t *testing.T, g *rig.Group, n, keys, size int) {
	t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = g.Record(0, fmt.Sprint("key-", i%keys), fmt.Sprintf("%0*d", size, i))
	}
	for chunk := range slices.Chunk(records, 10_000) { // each has its own deadline
		g.Kafka.Produce(t, chunk...)
	}
}

// waitProblem waits until the status names a problem with all the given parts.
func waitProblem(t *testing.T, s *rig.Sidecar, parts ...string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("a problem with %q", parts), func() bool {
		return slices.ContainsFunc(s.Self().Problems, func(problem string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(problem, part) })
		})
	})
}

func waitHealthy(t *testing.T, s *rig.Sidecar) {
	t.Helper()
	rig.Eventually(t, "the problems to end", func() bool {
		self := s.Self()
		return len(self.Problems) == 0 && self.State == status.Joined
	})
}

func probe(t *testing.T, s *rig.Sidecar, path string, want int) {
	t.Helper()
	code, _ := s.Get(path)
	equal(t, path, code, want)
}

// commitFor commits for an empty group, as another tool would.
func commitFor(t *testing.T, g *rig.Group, commit kadm.Offset) {
	t.Helper()
	commit.Topic = g.Topic
	var offsets kadm.Offsets
	offsets.Add(commit)
	check(t, g.Kafka.Admin(t).CommitAllOffsets(t.Context(), g.Name, offsets))
}
