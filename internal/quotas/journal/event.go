// Package journal is the record of keyfan's changes to broker quotas: the
// events in the journal topic, and the state that they add up to. It is pure.
//
// Events are numbered. A writer gives its event the number after the last one
// that it read, and the first event with a number wins. So each event was
// decided with all earlier ones in view, and a repeated write does nothing.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/keyfan/keyfan/backpressure/quota"
)

// Version is the version of the stored format.
const Version = 1

// Kind says what an event records.
type Kind string

// The kinds of event.
const (
	// Baselined sets what slots hold when no override does.
	Baselined Kind = "baseline"
	// Applied says that the brokers have every baseline so far.
	Applied Kind = "applied"
	// Overridden and Quarantined start an override, whose id is the event's number.
	Overridden  Kind = "override"
	Quarantined Kind = "quarantine"
	// Widened adds to a quarantine the entries that its user has gained since.
	Widened Kind = "widen"
	// Reverted ends an override early.
	Reverted Kind = "revert"
	// Restored says that the brokers no longer have an ended override's values.
	Restored Kind = "restore"
)

// Event is one record of the journal.
type Event struct {
	Format int   `json:"keyfan_quota_journal"`
	Number int64 `json:"number"`
	// Nonce lets a writer tell its own event from a rival's.
	Nonce     string    `json:"nonce"`
	Kind      Kind      `json:"kind"`
	Time      time.Time `json:"time"`
	Requester string    `json:"requester"`
	Reason    string    `json:"reason,omitempty"`
	// Override is the id of the override that is widened, reverted or restored.
	Override int64        `json:"override,omitempty"`
	Target   quota.Entity `json:"target,omitzero"`
	Expires  time.Time    `json:"expires,omitzero"`
	Changes  []Change     `json:"changes,omitempty"`
	// Protected is the whole list, in each baseline event.
	Protected []string `json:"protected,omitempty"`
}

// Change is a slot's value before and after. Nil is no entry.
type Change struct {
	quota.Slot
	Previous *float64 `json:"previous"`
	Value    *float64 `json:"value"`
}

// ErrForeign is for a record that is no event.
var ErrForeign = errors.New("the record is not a keyfan quota event")

// Decode reads a record's value.
func Decode(value []byte) (Event, error) {
	var e Event
	err := json.Unmarshal(value, &e)
	switch {
	case e.Format > Version:
		return e, fmt.Errorf("the event has format %d, and this keyfan reads up to %d: upgrade keyfan", e.Format, Version)
	case e.Format < 1 || e.Number < 1 || err != nil:
		return e, ErrForeign
	}
	return e, nil
}
