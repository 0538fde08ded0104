package trouble

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAProblemIsLoggedWhenItBeginsNowAndThenAndWhenItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		b := NewBoard(slog.New(slog.NewTextHandler(&log, nil)))
		for i, step := range []struct {
			after time.Duration
			err   error
			lines int
		}{
			{0, nil, 0},
			{0, errors.New("one"), 1},
			{time.Second, errors.New("two"), 1},
			{2 * time.Second, errors.New("three"), 2},
			{59 * time.Second, errors.New("three"), 2},
			{2 * time.Second, errors.New("three"), 3},
			{0, nil, 4},
			{0, nil, 4},
		} {
			time.Sleep(step.after)
			b.Note(t.Context(), "reading", step.err)
			var want []string
			if step.err != nil {
				want = []string{"reading: " + step.err.Error()}
			}
			if got := b.List(); !slices.Equal(got, want) || strings.Count(log.String(), "\n") != step.lines {
				t.Fatalf("step %d: listed %q, want %q and %d lines in:\n%s", i, got, want, step.lines, &log)
			}
		}
	})
}

func TestWhatIsListed(t *testing.T) {
	b := NewBoard(slog.New(slog.DiscardHandler))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	down := errors.New("no broker answers")
	b.Note(ended, "stopping", down)
	b.Note(t.Context(), "reading", down)
	b.Note(t.Context(), "committing", down)
	b.Forget("reading")
	b.Await("coordinator", down)
	b.Await("topic", down)
	b.Await("group", errors.New("the group is foreign"))
	b.Await("group", nil)
	if got, want := b.List(), []string{"committing: no broker answers", "no broker answers"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
