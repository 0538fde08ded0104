package filter

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/keyfan/keyfan/filter/pattern"
)

const (
	maxPatterns = 100_000
	maxStreams  = 64 * len(set{})
	maxGeneral  = 64 * len(set{})
	always      = math.MinInt64 // the since of a rule without one
	forever     = math.MaxInt64 // the last of a rule without a Before
)

// New compiles a filter. Records that match exclude belong to no stream. It
// refuses a malformed pattern, and the same pattern in the keys of two streams.
func New(streams []Stream, exclude []Pattern) (*Filter, error) {
	if len(streams) > maxStreams {
		return nil, fmt.Errorf("there are %d streams, and the limit is %d", len(streams), maxStreams)
	}
	count := len(exclude)
	for _, s := range streams {
		count += len(s.Keys) + len(s.Exclude)
	}
	if count > maxPatterns {
		return nil, fmt.Errorf("there are %d patterns, and the limit is %d; a prefix such as tenant-* covers many keys", count, maxPatterns)
	}

	f := &Filter{}
	for i, s := range streams {
		f.names = append(f.names, s.Name)
		if len(s.Keys) == 0 {
			s.Keys = []Pattern{{Text: "*"}}
		}
		if err := f.parse(s.Keys, i, false); err != nil {
			return nil, fmt.Errorf("keys of stream %q: %w", s.Name, err)
		}
		if err := f.parse(s.Exclude, i, true); err != nil {
			return nil, fmt.Errorf("exclude of stream %q: %w", s.Name, err)
		}
	}
	if err := f.parse(exclude, everyStream, true); err != nil {
		return nil, fmt.Errorf("exclude: %w", err)
	}
	if err := f.refuseShared(); err != nil {
		return nil, err
	}
	f.index()
	if len(f.general) > maxGeneral {
		return nil, fmt.Errorf("there are %d regexps and globs that are not a prefix, and the limit is %d; use exact keys or prefixes, or join them with |", len(f.general), maxGeneral)
	}
	f.fingerprint = fingerprint(f.rules)
	return f, nil
}

func (f *Filter) parse(patterns []Pattern, stream int, exclude bool) error {
	for _, p := range patterns {
		parsed, err := pattern.Parse(p.Text)
		if err != nil {
			return fmt.Errorf("pattern %.80q: %w", p.Text, err)
		}
		r := &rule{Pattern: parsed, text: p.Text, since: always, last: forever, stream: stream, exclude: exclude}
		if !p.Since.IsZero() {
			r.since = p.Since.Add(time.Millisecond - 1).UnixMilli() // rounded up
		}
		if !p.Before.IsZero() {
			r.last = p.Before.Add(-1).UnixMilli()
		}
		if r.last < r.since {
			return fmt.Errorf("pattern %.80q: its before is not later than its since, so it can match nothing", p.Text)
		}
		f.rules = append(f.rules, r)
	}
	return nil
}

func (f *Filter) refuseShared() error {
	if len(f.names) < 2 {
		return nil
	}
	type identity struct {
		kind    pattern.Kind
		literal string
	}
	owners := make(map[identity]int)
	for _, r := range f.rules {
		if r.exclude {
			continue
		}
		id := identity{r.Kind, r.Literal}
		if owner, taken := owners[id]; taken && owner != r.stream {
			hint := "keep it in one"
			if r.Kind == pattern.All {
				hint += ` (a stream without keys has "*")`
			}
			return fmt.Errorf("streams %q and %q both have the pattern %.80q; %s", f.names[owner], f.names[r.stream], r.text, hint)
		}
		owners[id] = r.stream
	}
	return nil
}

// index sorts the rules into the structures that Match reads.
func (f *Filter) index() {
	exact, prefix := make(map[string]*entry), make(map[string]*entry)
	add := func(entries map[string]*entry, r *rule) {
		e := entries[r.Literal]
		if e == nil {
			e = &entry{literal: r.Literal}
			entries[r.Literal] = e
		}
		e.rules = append(e.rules, r)
	}
	for _, r := range f.rules {
		switch r.Kind {
		case pattern.Exact:
			add(exact, r)
		case pattern.Prefix:
			add(prefix, r)
		case pattern.General:
			f.general = append(f.general, r)
		case pattern.All:
			f.all = append(f.all, r)
			f.restTimed = f.restTimed || r.since != always || r.last != forever
		}
	}
	f.exact, f.prefixes = newExactKeys(exact), newPrefixes(prefix)
	for key, e := range exact {
		if len(key) >= f.prefixes.shortest {
			e.shorter = f.prefixes.longest([]byte(key))
		}
	}
	if len(f.general) > 0 {
		f.verdicts = newVerdicts(f.general)
	}
	f.rest = f.decide(nil, &set{}, 0, true)
}

// fingerprint is kept in checkpoints, so what it hashes is a stored format.
func fingerprint(rules []*rule) uint32 {
	var unordered, ordered []string
	var before *rule
	var head string // of its line, which most rules share with the one before
	for _, r := range rules {
		if before == nil || r.stream != before.stream || r.exclude != before.exclude || r.since != before.since || r.Kind != before.Kind {
			before, head = r, fmt.Sprintf("%d %t %d %d ", r.stream, r.exclude, r.since, r.Kind)
		}
		line := head + hex.EncodeToString([]byte(r.Literal))
		if r.last != forever {
			line += fmt.Sprintf(" %d", r.last)
		}
		if r.Kind == pattern.General && !r.exclude {
			ordered = append(ordered, line)
		} else {
			unordered = append(unordered, line)
		}
	}
	slices.Sort(unordered)
	lines := append(slices.Compact(unordered), ordered...)
	return max(uint32(xxhash.Sum64String(strings.Join(lines, "\n"))), 1)
}
