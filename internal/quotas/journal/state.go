package journal

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/amount"
)

// Override is a change to some slots that ends by itself.
type Override struct {
	ID         int64        `json:"id"`
	Quarantine bool         `json:"quarantine"`
	Target     quota.Entity `json:"target"`
	Requester  string       `json:"requester"`
	Reason     string       `json:"reason"`
	Started    time.Time    `json:"started"`
	Expires    time.Time    `json:"expires"`
	Changes    []Change     `json:"changes"`
	RevertedBy string       `json:"reverted_by,omitempty"`
	// Restored is zero while the brokers may still have its values.
	Restored time.Time `json:"restored,omitzero"`
}

// Open says whether the override has yet to be taken off the brokers.
func (o *Override) Open() bool { return o.Restored.IsZero() }

// Live says whether the override should be in force.
func (o *Override) Live(now time.Time) bool {
	return o.Open() && o.RevertedBy == "" && now.Before(o.Expires)
}

// State is live, overdue (ended, and waiting for a sweep), reverted or expired.
func (o *Override) State(now time.Time) string {
	switch {
	case o.Live(now):
		return "live"
	case o.Open():
		return "overdue"
	case o.RevertedBy != "":
		return "reverted"
	}
	return "expired"
}

func (o *Override) change(slot quota.Slot) (Change, bool) {
	i := slices.IndexFunc(o.Changes, func(c Change) bool { return c.Slot == slot })
	if i < 0 {
		return Change{}, false
	}
	return o.Changes[i], true
}

// State is what the events so far add up to.
type State struct {
	Events    []Event     // those that count
	Overrides []*Override // oldest first
	Open      []*Override // those of them that are open
	Managed   quota.Table // the baseline: what the last apply set
	Protected []string
	// Pending are the slots of an apply that is under way, or crashed.
	Pending map[quota.Slot]bool

	rest quota.Table // what each slot returns to; meaningful once an event has named the slot
}

// NewState is the state of an empty journal.
func NewState() *State {
	return &State{Managed: quota.Table{}, rest: quota.Table{}, Pending: map[quota.Slot]bool{}}
}

// Last is the number of the last event, and 0 before the first.
func (s *State) Last() int64 {
	if len(s.Events) == 0 {
		return 0
	}
	return s.Events[len(s.Events)-1].Number
}

// Add takes in the next record of the journal. It ignores an event that lost
// its number to an earlier one.
func (s *State) Add(e Event) error {
	switch last := s.Last(); {
	case e.Number <= last:
		return nil
	case e.Number > last+1 && last > 0:
		return fmt.Errorf("event %d follows event %d: records are missing from the journal", e.Number, last)
	}
	s.Events = append(s.Events, e)
	o := s.Find(e.Override)
	switch {
	case e.Kind == Baselined:
		s.Protected = e.Protected
		for _, c := range e.Changes {
			Put(s.Managed, c.Slot, c.Value)
			Put(s.rest, c.Slot, c.Value)
			s.Pending[c.Slot] = true
		}
	case e.Kind == Applied:
		clear(s.Pending)
	case e.Kind == Overridden || e.Kind == Quarantined:
		o = &Override{
			ID: e.Number, Quarantine: e.Kind == Quarantined, Target: e.Target,
			Requester: e.Requester, Reason: e.Reason, Started: e.Time, Expires: e.Expires,
		}
		s.cover(o, e.Changes)
		s.Overrides, s.Open = append(s.Overrides, o), append(s.Open, o)
	case o == nil: // its start was deleted from the topic
	case e.Kind == Widened:
		s.cover(o, e.Changes)
	case e.Kind == Reverted:
		o.RevertedBy = e.Requester
	case e.Kind == Restored:
		o.Restored = e.Time
		s.Open = slices.DeleteFunc(s.Open, func(open *Override) bool { return open == o })
	}
	return nil
}

func (s *State) cover(o *Override, changes []Change) {
	for _, c := range changes {
		if !s.covered(c.Slot) && !s.Pending[c.Slot] { // or else the previous value is on its way out
			Put(s.rest, c.Slot, c.Previous)
		}
	}
	o.Changes = append(o.Changes, changes...)
}

// Owns says whether an apply may remove the slot's entry.
func (s *State) Owns(slot quota.Slot) bool {
	return amount.Of(s.Managed, slot) != nil || s.Pending[slot]
}

// Find returns the override with an id, or nil.
func (s *State) Find(id int64) *Override {
	i, ok := slices.BinarySearchFunc(s.Overrides, id, func(o *Override, id int64) int { return int(o.ID - id) })
	if !ok {
		return nil
	}
	return s.Overrides[i]
}

// covered says whether an open override has the slot.
func (s *State) covered(slot quota.Slot) bool {
	return slices.ContainsFunc(s.Open, func(o *Override) bool { _, ok := o.change(slot); return ok })
}

// Holder is the live override that decides a slot, or nil. A quarantine beats
// other overrides, and otherwise the newest wins.
func (s *State) Holder(slot quota.Slot, now time.Time) (holder *Override) {
	for _, o := range s.Open {
		if _, ok := o.change(slot); ok && o.Live(now) && (holder == nil || o.Quarantine || !holder.Quarantine) {
			holder = o
		}
	}
	return holder
}

// Want is what a slot that some event has named should hold now.
func (s *State) Want(slot quota.Slot, now time.Time) *float64 {
	if o := s.Holder(slot, now); o != nil {
		c, _ := o.change(slot)
		return c.Value
	}
	return amount.Of(s.rest, slot)
}

// AtRest is the brokers' entries as they will be when all overrides have ended.
func (s *State) AtRest(actual quota.Table) quota.Table {
	t := maps.Clone(actual)
	for _, o := range s.Open {
		for _, c := range o.Changes {
			Put(t, c.Slot, amount.Of(s.rest, c.Slot))
		}
	}
	return t
}

// Escapes lists the entries of a quarantined user that its quarantine does not
// hold yet, with the values that it gives them. Each would shadow it.
func Escapes(q *Override, entries quota.Table) (changes []Change) {
	if !q.Quarantine || q.Target.Client != "" {
		return nil
	}
	for slot, value := range entries {
		if slot.User != q.Target.User {
			continue
		}
		base, limited := q.change(quota.Slot{Entity: q.Target, Key: slot.Key})
		if _, held := q.change(slot); limited && !held && base.Value != nil {
			changes = append(changes, Change{Slot: slot, Previous: &value, Value: new(min(value, *base.Value))})
		}
	}
	Sort(changes)
	return changes
}

// Sort orders changes by slot.
func Sort(changes []Change) {
	slices.SortFunc(changes, func(a, b Change) int { return a.Compare(b.Slot) })
}

// Put sets a slot, or removes it for nil.
func Put(t quota.Table, slot quota.Slot, value *float64) {
	if value == nil {
		delete(t, slot)
	} else {
		t[slot] = *value
	}
}
