// Package admin reads and changes a cluster's quotas. It records each change
// in the journal before it makes it, so that a later run can finish or undo it.
package admin

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/quotas/amount"
	"github.com/keyfan/keyfan/internal/quotas/journal"
)

// DefaultJournal is the journal topic's usual name.
const DefaultJournal = "keyfan-quota-journal"

// Admin acts on one cluster for one requester. One goroutine uses it at a time.
type Admin struct {
	client    *wire.Client
	topic     string
	requester string
	now       func() time.Time

	state    *journal.State
	next     int64 // the journal's first offset that is not read yet; -1 before the first read
	writable bool  // the journal topic is there, with the right settings
}

// New returns an Admin whose journal is the given topic.
func New(client *wire.Client, topic, requester string, now func() time.Time) *Admin {
	return &Admin{client: client, topic: topic, requester: requester, now: now, state: journal.NewState(), next: -1}
}

// Result is what a command did.
type Result struct {
	// Changes were made at the brokers.
	Changes []journal.Change `json:"changes"`
	// Ended are the overrides that this run closed.
	Ended    []*journal.Override `json:"ended"`
	Override *journal.Override   `json:"override,omitempty"`
	Warnings []string            `json:"warnings"`
}

// Sweep makes the brokers agree with the journal: it restores what has expired,
// and finishes overrides and applies that the brokers lack. It ends only on a
// round during which nobody wrote to the journal, so it mends whatever it set
// from a stale view, and may run beside any other command.
func (a *Admin) Sweep(ctx context.Context) (Result, error) {
	result := Result{Changes: []journal.Change{}, Ended: []*journal.Override{}, Warnings: []string{}}
	slots := map[quota.Slot]bool{}
	for {
		actual, err := a.look(ctx)
		if err != nil {
			return result, err
		}
		now, last := a.now(), a.state.Last()
		maps.Copy(slots, a.state.Pending)
		for _, o := range a.state.Open {
			for _, c := range o.Changes {
				slots[c.Slot] = true
			}
		}
		wanted := maps.Clone(actual)
		for slot := range slots {
			journal.Put(wanted, slot, a.state.Want(slot, now))
		}
		if e, ok := a.widening(wanted, now); ok {
			if _, err := a.record(ctx, e); err != nil {
				return result, err
			}
			continue
		}
		changes := difference(actual, wanted)
		if err := a.alter(ctx, changes); err != nil {
			return result, err
		}
		result.Changes = append(result.Changes, changes...)
		if err := a.confirm(ctx, now, &result); err != nil {
			return result, err
		}
		if err := a.read(ctx); err != nil || a.state.Last() == last {
			return result, err
		}
	}
}

// confirm records what the brokers are now known to have, until a rival writes.
func (a *Admin) confirm(ctx context.Context, now time.Time, result *Result) error {
	var events []journal.Event
	if len(a.state.Pending) > 0 {
		events = append(events, journal.Event{Kind: journal.Applied})
	}
	for _, o := range a.state.Open {
		if !o.Live(now) {
			events = append(events, journal.Event{Kind: journal.Restored, Override: o.ID})
		}
	}
	for _, e := range events {
		number := a.state.Last() + 1
		won, err := a.record(ctx, e)
		if won && e.Kind == journal.Restored {
			result.Ended = append(result.Ended, a.state.Find(e.Override))
		}
		if !won || a.state.Last() != number {
			return err
		}
	}
	return nil
}

// widening finds a live quarantine that an entry would shadow.
func (a *Admin) widening(wanted quota.Table, now time.Time) (journal.Event, bool) {
	for _, q := range a.state.Open {
		if escapes := journal.Escapes(q, wanted); len(escapes) > 0 && q.Live(now) {
			return journal.Event{Kind: journal.Widened, Override: q.ID, Changes: escapes[:min(len(escapes), eventChanges)]}, true
		}
	}
	return journal.Event{}, false
}

// look reads the journal and then the entries. In that order, a value that an
// override left behind is never taken for one to return to.
func (a *Admin) look(ctx context.Context) (quota.Table, error) {
	if err := a.read(ctx); err != nil {
		return nil, err
	}
	return a.Entries(ctx)
}

// difference lists the changes that turn one table into another.
func difference(from, to quota.Table) []journal.Change {
	changes := []journal.Change{}
	all := maps.Clone(from)
	maps.Copy(all, to)
	for slot := range all {
		if c := (journal.Change{Slot: slot, Previous: amount.Of(from, slot), Value: amount.Of(to, slot)}); !amount.Equal(c.Previous, c.Value) {
			changes = append(changes, c)
		}
	}
	journal.Sort(changes)
	return changes
}

// RefusedError is a request that is wrong in itself, whatever the cluster's health.
type RefusedError struct{ error }

func refuse(format string, args ...any) error { return RefusedError{fmt.Errorf(format, args...)} }
