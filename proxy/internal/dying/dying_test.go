package dying

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyfan/keyfan/internal/deadletter"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
)

// world is both the tasks and the writer. Each check and write waits for the
// test to give its outcome.
type world struct {
	*Mover
	ready                   chan struct{}
	checks, writes, written chan error
	stuck                   atomic.Bool
}

func run(t *testing.T) *world {
	w := &world{ready: make(chan struct{}), checks: make(chan error), writes: make(chan error), written: make(chan error, 1)}
	log := slog.New(slog.DiscardHandler)
	w.Mover = New(Config{Tasks: w, Writer: w, Trouble: trouble.NewBoard(log), Log: log})
	go w.Run(t.Context())
	return w
}

func (w *world) DeadReady() <-chan struct{}     { return w.ready }
func (w *world) SetWriterStuck(stuck bool)      { w.stuck.Store(stuck) }
func (w *world) Warning(context.Context) string { return "" }
func (w *world) Check(context.Context) error    { return <-w.checks }

func (w *world) TakeDead() ([]deadletter.Letter, func([]error)) {
	return make([]deadletter.Letter, 1), func(errs []error) { w.written <- errs[0] }
}

func (w *world) WriteEach(context.Context, []deadletter.Letter) []error { return []error{<-w.writes} }

func (w *world) write(t *testing.T, outcome error) {
	t.Helper()
	w.ready <- struct{}{}
	w.writes <- outcome
	if got := <-w.written; !errors.Is(got, outcome) {
		t.Fatalf("the task was told %v, want %v", got, outcome)
	}
}

func (w *world) expect(t *testing.T, stuck bool, problems int, failures int64) {
	t.Helper()
	synctest.Wait()
	if got := w.cfg.Trouble.List(); w.stuck.Load() != stuck || len(got) != problems || w.Failures() != failures {
		t.Fatalf("stuck %v, problems %q, %d failures", w.stuck.Load(), got, w.Failures())
	}
}

func TestFailuresAreShownUntilTheirCauseIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := run(t)
		w.checks <- errors.New("no such topic")
		w.expect(t, true, 1, 1)
		w.checks <- nil
		w.expect(t, false, 0, 1)

		w.write(t, errors.New("too few replicas"))
		w.expect(t, true, 1, 2)
		w.checks <- nil
		w.expect(t, false, 1, 2)
		w.write(t, nil)
		w.expect(t, false, 0, 2)
	})
}

func TestAwaitWriteReturnsOnceTheTasksKnowTheOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := run(t)
		w.checks <- nil
		w.ready <- struct{}{}
		synctest.Wait()
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if w.AwaitWrite(brief); brief.Err() == nil {
			t.Error("it did not wait")
		}
		time.AfterFunc(time.Second, func() { w.writes <- nil })
		if w.AwaitWrite(t.Context()); len(w.written) != 1 {
			t.Error("it returned before the outcome was reported")
		}
	})
}
