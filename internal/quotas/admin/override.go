package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/amount"
	"github.com/keyfan/keyfan/internal/quotas/journal"
)

const (
	maxLength = 366 * 24 * time.Hour
	maxReason = 1000
)

// nearZero still lets a client join its group and commit.
var nearZero = map[quota.Key]*float64{
	quota.ProducerByteRate:       new(1000.0),
	quota.ConsumerByteRate:       new(1000.0),
	quota.RequestPercentage:      new(1.0),
	quota.ControllerMutationRate: new(0.01),
}

// Request asks for an override.
type Request struct {
	Target quota.Entity
	// Values may hold nil, to remove an entry. A quarantine without any sets all keys near zero.
	Values     map[quota.Key]*float64
	Quarantine bool
	For        time.Duration
	Reason     string
}

func (r Request) check() error {
	switch named := r.Target.User != "" && r.Target.User != quota.Default && r.Target.Client != quota.Default; {
	case r.Quarantine && !named:
		return refuse("a quarantine needs --user with a name, and takes no default: others share a default, and any user's entry shadows a client id alone")
	case r.Target == quota.Entity{}:
		return refuse("say whom the override is for, with --user, --client-id or both")
	case len(r.Values) == 0:
		return refuse("give at least one limit, such as --consumer-byte-rate 5MB/s")
	case r.Quarantine && slices.Contains(slices.Collect(maps.Values(r.Values)), nil):
		return refuse("a quarantine only tightens: use `keyfan quota override` to remove an entry")
	case r.For <= 0 || r.For > maxLength:
		return refuse("give --for a length above zero and up to 366 days, such as 2h; a lasting limit belongs in the policy")
	case r.Reason == "" || len(r.Reason) > maxReason:
		return refuse("give a --reason of up to %d bytes, for whoever finds the override later", maxReason)
	}
	return nil
}

// Override records an override and then puts it in force.
func (a *Admin) Override(ctx context.Context, r Request) (Result, error) {
	if r.Quarantine && len(r.Values) == 0 {
		r.Values = nearZero
	}
	if err := r.check(); err != nil {
		return Result{}, err
	}
	e := journal.Event{Kind: journal.Overridden, Target: r.Target, Reason: r.Reason}
	if r.Quarantine {
		e.Kind = journal.Quarantined
	}
	var id int64
	var warnings []string
	for won := false; !won; {
		actual, err := a.look(ctx)
		if err != nil {
			return Result{}, err
		}
		if e.Changes, err = a.changesFor(r, actual); err != nil {
			return Result{}, err
		}
		if err := a.request(ctx, e.Changes, true); err != nil {
			return Result{}, err
		}
		id, warnings = a.state.Last()+1, shadows(r, actual)
		e.Expires = a.now().Add(r.For).UTC().Truncate(time.Millisecond)
		if won, err = a.record(ctx, e); err != nil {
			return Result{}, err
		}
	}
	result, err := a.Sweep(ctx)
	if err != nil {
		return result, fmt.Errorf("override %d is recorded but may not be in force until the next `keyfan quota sweep`: %w", id, err)
	}
	result.Override, result.Warnings = a.state.Find(id), append(result.Warnings, warnings...)
	return result, nil
}

func (a *Admin) changesFor(r Request, actual quota.Table) ([]journal.Change, error) {
	var changes []journal.Change
	for key, value := range r.Values {
		slot := quota.Slot{Entity: r.Target, Key: key}
		if q := a.quarantineOn(slot); q != nil && !r.Quarantine {
			return nil, refuse("%s is under quarantine %d: end that first with `keyfan quota revert %[2]d`", q.Target, q.ID)
		}
		if matches := actual.Match(slot.User, slot.Client, key); r.Quarantine && len(matches) > 0 {
			value = new(min(*value, matches[0].Value))
		}
		changes = append(changes, journal.Change{Slot: slot, Previous: amount.Of(actual, slot), Value: value})
	}
	journal.Sort(changes)
	return changes, a.spareProtected(r, changes, actual)
}

func (a *Admin) quarantineOn(slot quota.Slot) *journal.Override {
	for _, slot := range []quota.Slot{slot, {Entity: quota.Entity{User: slot.User}, Key: slot.Key}} {
		if o := a.state.Holder(slot, a.now()); o != nil && o.Quarantine {
			return o
		}
	}
	return nil
}

// spareProtected refuses changes that would lower what a protected principal gets.
func (a *Admin) spareProtected(r Request, changes []journal.Change, actual quota.Table) error {
	after := maps.Clone(actual)
	for _, c := range changes {
		journal.Put(after, c.Slot, c.Value)
	}
	for _, user := range a.state.Protected {
		for _, c := range changes {
			limit := func(t quota.Table) float64 {
				return append(t.Match(user, c.Client, c.Key), quota.Entry{Value: amount.Unlimited})[0].Value
			}
			if limit(after) < limit(actual) || (r.Quarantine && user == c.User) {
				return refuse("this would lower the %s of %q, which the policy protects: narrow the override, or take the principal off `protected` and apply", c.Key, user)
			}
		}
	}
	return nil
}

// shadows warns of entries that keep an override from reaching those whom it names.
func shadows(r Request, actual quota.Table) (warnings []string) {
	if r.Quarantine {
		return nil
	}
	for _, slot := range slices.SortedFunc(maps.Keys(actual), quota.Slot.Compare) {
		if r.Values[slot.Key] == nil || slot.Level() >= r.Target.Level() {
			continue
		}
		own := slot.User == r.Target.User
		general := slot.User == quota.Default && r.Target.User == ""
		if (own || general) && (r.Target.Client == "" || slot.Client == r.Target.Client || slot.Client == "" || slot.Client == quota.Default) {
			warnings = append(warnings, fmt.Sprintf("%s of %s shadows this override", slot.Key, slot.Entity))
		}
	}
	return warnings
}

// Revert ends an override early. For one that has ended it only sweeps.
func (a *Admin) Revert(ctx context.Context, id int64, reason string) (Result, error) {
	if len(reason) > maxReason {
		return Result{}, refuse("--reason may have up to %d bytes", maxReason)
	}
	for {
		if err := a.read(ctx); err != nil {
			return Result{}, err
		}
		o := a.state.Find(id)
		if o == nil {
			return Result{}, refuse("there is no override %d in the journal %q: `keyfan quota list` shows the ids", id, a.topic)
		}
		if !o.Live(a.now()) {
			result, err := a.Sweep(ctx)
			result.Override = o
			return result, err
		}
		// Whoever may not change quotas may not have the next sweep do it either.
		if err := a.request(ctx, o.Changes[:min(len(o.Changes), 1)], true); err != nil {
			return Result{}, err
		}
		if _, err := a.record(ctx, journal.Event{Kind: journal.Reverted, Override: id, Reason: reason}); err != nil {
			return Result{}, err
		}
	}
}
