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

// The time between log lines about one problem.
const (
	remindAfter = time.Minute     // while it stays the same
	leastGap    = 2 * time.Second // when its text changes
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
	switch {
	case err == nil:
		if b.remove(activity) {
			b.log.Info(activity + " works again")
		}
	case ctx.Err() == nil:
		if b.set(activity, activity+": "+err.Error()) {
			b.log.Error(activity+" failed", "error", err)
		}
	}
}

// Await records why the sidecar waits for something, such as "coordinator", or
// with nil that it waits no longer. A wait is usual at the start, so it is logged
// as a warning. err must name its subject, since it is listed as it is.
func (b *Board) Await(subject string, err error) {
	waiting := "waiting for the " + subject
	if err == nil {
		if b.remove(waiting) {
			b.log.Info("no longer " + waiting)
		}
	} else if b.set(waiting, err.Error()) {
		b.log.Warn(waiting, "error", err)
	}
}

// set records a problem, and reports whether a log line is due.
func (b *Board) set(subject, text string) (due bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.problems[subject]
	quiet := time.Since(p.logged)
	if due = quiet > remindAfter || text != p.text && quiet > leastGap; due {
		p.logged = time.Now()
	}
	p.text = text
	b.problems[subject] = p
	return due
}

// remove drops a problem, and reports whether there was one.
func (b *Board) remove(subject string) (known bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, known = b.problems[subject]
	delete(b.problems, subject)
	return known
}

// Forget drops an activity that is no longer this member's.
func (b *Board) Forget(activity string) { b.remove(activity) }

// List returns the distinct problems in a stable order.
func (b *Board) List() (problems []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.problems {
		problems = append(problems, p.text)
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}
