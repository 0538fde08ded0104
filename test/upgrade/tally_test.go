package upgrade

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/rig"
)

// quiet is how long a pull waits for a task that must not come.
const quiet = 500 * time.Millisecond

// tally remembers each key's unfinished records, so that a task which is lost,
// repeated, changed or out of order fails the test.
type tally struct {
	*rig.Group
	t          *testing.T
	unfinished map[string][]*kgo.Record
	ends       map[int32]int64
	timestamp  time.Time // of every record; zero for the time of writing
}

func newTally(t *testing.T, g *rig.Group) *tally {
	return &tally{Group: g, t: t, unfinished: map[string][]*kgo.Record{}, ends: map[int32]int64{}}
}

// write sends n rounds of one record for each key, with values of about size bytes.
func (w *tally) write(partition int32, n, size int, keys ...string) {
	w.t.Helper()
	var records []*kgo.Record
	for range n {
		for _, key := range keys {
			r := w.Record(partition, key, fmt.Sprint(w.ends[partition], strings.Repeat(".", size)))
			r.Timestamp = w.timestamp
			records, w.unfinished[key] = append(records, r), append(w.unfinished[key], r)
			w.ends[partition]++
		}
	}
	w.Kafka.Produce(w.t, records...)
}

// want requires that a task is the oldest unfinished one of its key, at the given attempt.
func (w *tally) want(task rig.Task, attempt int) rig.Task {
	w.t.Helper()
	queue := w.unfinished[task.Key]
	if len(queue) == 0 {
		w.t.Fatalf("got %v, whose key is finished", task)
	}
	if r := queue[0]; task.Offset != r.Offset || task.Value != string(r.Value) || task.Attempt != attempt {
		w.t.Fatalf("got %v, want offset %d with its value, at attempt %d", task, r.Offset, attempt)
	}
	return task
}

// next takes the next task of a key.
func (w *tally) next(s *rig.Sidecar, key string, attempt int) rig.Task {
	w.t.Helper()
	return w.want(s.Next(rig.Pull{Key: key}), attempt)
}

// ack finishes tasks of different keys.
func (w *tally) ack(s *rig.Sidecar, tasks ...rig.Task) {
	w.t.Helper()
	s.Ack(tasks...)
	for _, task := range tasks {
		w.strike(task)
	}
}

func (w *tally) strike(task rig.Task) {
	if w.unfinished[task.Key] = w.unfinished[task.Key][1:]; len(w.unfinished[task.Key]) == 0 {
		delete(w.unfinished, task.Key)
	}
}

// finish pulls and acks n tasks, each at its first attempt.
func (w *tally) finish(s *rig.Sidecar, n int, p rig.Pull) {
	w.t.Helper()
	for _, task := range s.Finish(n, p) {
		w.strike(w.want(task, 1))
	}
}

// finishAll finishes what is left, and requires that nothing follows and that the commits reach the end.
func (w *tally) finishAll(s *rig.Sidecar) {
	w.t.Helper()
	left := 0
	for _, queue := range w.unfinished {
		left += len(queue)
	}
	w.finish(s, left, rig.Pull{})
	s.None(quiet, rig.Pull{})
	for partition, end := range w.ends {
		w.WaitCommit(partition, end)
	}
}

// endBackoff has a key's failed task come again, once its owner has loaded it.
func (w *tally) endBackoff(s *rig.Sidecar, key string) {
	w.t.Helper()
	rig.Eventually(w.t, "the backoff of "+key+" to end", func() bool {
		var reply struct{ Affected struct{ Tasks int } }
		return s.Call(http.MethodPost, "/v1/tasks/retry", rig.Fields{"key": key}, &reply) == nil && reply.Affected.Tasks == 1
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
