// Package trouble keeps the list of what is wrong with a sidecar now. A problem
// is logged when it begins, once a minute while it lasts, and when it ends.
package trouble

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Board is the current problems, by subject. It is safe for concurrent use.
type Board struct {
	log *slog.Logger

	mu       sync.Mutex
	problems map[string]problem
}

type problem struct {
	text   string
	logged time.Time
}

// NewBoard returns an empty board.
func NewBoard(log *slog.Logger) *Board { return &Board{log: log, problems: map[string]problem{}} }

// Note records how an activity, such as "reading the topic", last went. An
// error that comes after ctx has ended is no problem.
func (b *Board) Note(ctx context.Context, activity string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p, known := b.problems[activity]
	switch {
	case err == nil && known:
		delete(b.problems, activity)
		b.log.Info(activity + " works again")
	case err != nil && ctx.Err() == nil:
		text := activity + ": " + err.Error()
		if quiet := time.Since(p.logged); quiet > time.Minute || text != p.text && quiet > 2*time.Second {
			b.log.Error(activity+" failed", "error", err)
			p.logged = time.Now()
		}
		p.text = text
		b.problems[activity] = p
	}
}

// Forget drops an activity that is no longer this member's.
func (b *Board) Forget(activity string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.problems, activity)
}

// List returns the problems in a stable order.
func (b *Board) List() (problems []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.problems {
		problems = append(problems, p.text)
	}
	slices.Sort(problems)
	return problems
}
