// Package filter decides by its key which stream a record belongs to, if any.
//
// A pattern is an exact key, a glob (with * ? [a-z] {a,b}, and \ to escape),
// "re:" and a regexp that must match the whole key, or "hex:" and a key's
// bytes. Keys are bytes: case matters, a wildcard matches a newline too, and a
// byte that is not UTF-8 counts as one character. A record without a key
// matches only "*".
//
// A filter has at most 256 streams and 100,000 patterns of 4096 bytes each. At
// most 256 of them may be regexps, or globs other than a prefix and a last *.
package filter

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/keyfan/keyfan/filter/pattern"
)

// Pattern selects records by key.
type Pattern struct {
	Text  string
	Since time.Time // unless zero, only records stamped at or after it match
	// Before, unless zero, matches only records stamped earlier. As an
	// exclusion, it lets a stream of "*" take a key over at that time.
	Before time.Time
}

// Stream names a set of keys. A key that Exclude keeps out of this stream may
// still belong to another.
type Stream struct {
	Name    string
	Keys    []Pattern // none is the same as "*"
	Exclude []Pattern
}

// Filter maps keys to streams. It is safe for concurrent use.
type Filter struct {
	exact    exactKeys
	prefixes prefixes
	general  []*rule   // in file order; a set's bits are indexes into it
	verdicts *verdicts // nil without general rules
	all      []*rule   // the "*" rules

	// rest is the stream of a key that matches only "*", unless restTimed.
	rest      int
	restTimed bool

	rules       []*rule // in file order
	names       []string
	fingerprint uint32
}

// rule is a pattern in its place.
type rule struct {
	pattern.Pattern
	text    string
	since   int64 // milliseconds, inclusive
	last    int64 // milliseconds, inclusive
	stream  int   // everyStream for a top-level exclusion
	exclude bool
	hit     atomic.Bool // it has matched a key, at any timestamp
}

func (r *rule) holdsAt(timestamp int64) bool { return r.since <= timestamp && timestamp <= r.last }

const everyStream = -1

// entry holds the rules of one exact key or prefix.
type entry struct {
	literal string
	rules   []*rule
	shorter *entry // the longest other prefix that matches whatever this entry does
}

// set is a set of streams, or of general rules.
type set [4]uint64

func (s *set) add(i int)      { s[i/64] |= 1 << (i % 64) }
func (s *set) has(i int) bool { return s[i/64]&(1<<(i%64)) != 0 }
func (s *set) empty() bool    { return s[0]|s[1]|s[2]|s[3] == 0 }

// Match returns the index of the stream that a record belongs to, or -1. A nil
// key is a record without one, and timestamp is in milliseconds since 1970.
//
// The most specific pattern whose stream does not exclude the record wins: an
// exact key, then the longest prefix, then other globs and regexps in order,
// then "*". Match allocates only to remember the regexps and general globs
// that a recurring key matches, and does not keep key.
func (f *Filter) Match(key []byte, timestamp int64) int {
	var (
		e       *entry
		general set
	)
	if key != nil {
		if x := &f.exact; x.hasLength(len(key)) && x.sieve.mayHave(hashOf(key)) {
			e = x.entries[string(key)]
		}
		if e == nil && len(key) >= f.prefixes.shortest {
			e = f.prefixes.longest(key)
		}
		if f.verdicts != nil {
			f.verdicts.lookUp(key, &general)
		}
	}
	if e == nil && general.empty() && !f.restTimed {
		return f.rest
	}
	return f.decide(e, &general, timestamp, true)
}

// decide chooses among the rules that match a key, and with note marks them as hit.
func (f *Filter) decide(e *entry, general *set, timestamp int64, note bool) int {
	var (
		excluded set
		dropped  bool
		first    = -1
	)
	f.each(e, general, func(r *rule) {
		if note && !r.hit.Load() { // a store each time would bounce the line between cores
			r.hit.Store(true)
		}
		switch {
		case !r.holdsAt(timestamp):
		case r.stream == everyStream:
			dropped = true
		case r.exclude:
			excluded.add(r.stream)
		case first < 0:
			first = r.stream
		}
	})
	if dropped || first < 0 {
		return -1
	}
	if !excluded.has(first) {
		return first
	}
	first = -1
	f.each(e, general, func(r *rule) {
		if first < 0 && !r.exclude && r.holdsAt(timestamp) && !excluded.has(r.stream) {
			first = r.stream
		}
	})
	return first
}

// each visits the rules that match a key, the most specific first.
func (f *Filter) each(e *entry, general *set, visit func(*rule)) {
	for ; e != nil; e = e.shorter {
		for _, r := range e.rules {
			visit(r)
		}
	}
	for i, word := range general {
		for ; word != 0; word &= word - 1 {
			visit(f.general[i*64+bits.TrailingZeros64(word)])
		}
	}
	for _, r := range f.all {
		visit(r)
	}
}

// Fingerprint identifies what the filter does, across processes and releases.
// It is never 0, and changes when any record could get another stream index.
// Stream names, the spelling of exact keys and prefixes, and their order play no part.
func (f *Filter) Fingerprint() uint32 { return f.fingerprint }
