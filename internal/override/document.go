package override

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The stored format is a JSON object: {"keyfan":1,"overrides":[…]}. A later
// release may add fields to it and to its overrides under the same version.
const (
	version        = "1"
	fieldVersion   = "keyfan"
	fieldOverrides = "overrides"

	// maxBytes is the brokers' default offset.metadata.max.bytes.
	maxBytes = 4096
)

// ErrFull means that a group's overrides do not fit in one commit.
var ErrFull = errors.New("the group's overrides do not fit in one commit: " +
	"end some with keyfan resume, cover several keys with one pattern, or shorten the reason")

var errForeign = errors.New("its commit metadata is not keyfan's")

// document keeps what it read as it was, so that writing it back loses nothing
// that this release does not know.
type document struct {
	fields  map[string]json.RawMessage
	entries []entry
}

type entry struct {
	Override
	raw json.RawMessage
}

// decode reads a commit's metadata, leaving out the overrides that have ended.
func decode(metadata string, now time.Time) (document, error) {
	d := document{fields: map[string]json.RawMessage{fieldVersion: json.RawMessage(version)}}
	if metadata == "" {
		return d, nil
	}
	d.fields = nil
	if json.Unmarshal([]byte(metadata), &d.fields) != nil || d.fields[fieldVersion] == nil {
		return document{}, errForeign
	}
	if v := string(d.fields[fieldVersion]); v != version {
		return document{}, fmt.Errorf("they are stored in version %.10q of the format: use a later release of keyfan", v)
	}
	var raws []json.RawMessage
	if json.Unmarshal(d.fields[fieldOverrides], &raws) != nil {
		return document{}, errForeign
	}
	for _, raw := range raws {
		e := entry{raw: raw}
		if json.Unmarshal(raw, &e.Override) != nil {
			return document{}, errForeign
		}
		if e.Expires.After(now) {
			d.entries = append(d.entries, e)
		}
	}
	return d, nil
}

func (d *document) encode() (string, error) {
	raws := make([]json.RawMessage, len(d.entries))
	for i, e := range d.entries {
		raws[i] = e.raw
	}
	list, err := json.Marshal(raws)
	if err != nil {
		return "", err
	}
	d.fields[fieldOverrides] = list
	out, err := json.Marshal(d.fields)
	return string(out), err
}

// overrides lists those that this release can apply.
func (d *document) overrides() []Override {
	var list []Override
	for _, e := range d.entries {
		if e.usable() == nil {
			list = append(list, e.Override)
		}
	}
	return list
}

// set adds an override, and reports false where it is there already.
func (d *document) set(o Override) (bool, error) {
	raw, err := json.Marshal(o)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(d.entries, func(e entry) bool { return string(e.raw) == string(raw) }) {
		return false, nil
	}
	d.remove(o.replaces)
	d.entries = append(d.entries, entry{o, raw})
	return true, nil
}

// remove takes out the overrides that match, and returns them.
func (d *document) remove(match func(Override) bool) (removed []Override) {
	d.entries = slices.DeleteFunc(d.entries, func(e entry) bool {
		if !match(e.Override) {
			return false
		}
		removed = append(removed, e.Override)
		return true
	})
	return removed
}
