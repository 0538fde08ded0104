package coverage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/keyfan/keyfan/cmd/internal/survey"
	"github.com/keyfan/keyfan/filter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/text"
)

const (
	maxMisplaced  = 1000   // keys of each kind that are counted one by one
	maxKeyShown   = 256    // bytes
	maxSuggesting = 20_000 // the commonest keys, among which the nearest are sought
)

// Records checks the groups of a topic against its records.
type Records struct {
	judge     *judge
	counter   *survey.Counter
	count     int64
	misplaced map[placed]*Finding
	kinds     map[Kind]int
	findings  []*Finding // in order of discovery
}

type placed struct {
	key, groups string
	keyless     bool
}

// CheckRecords returns a check that has seen no record yet. ignore is as for CheckPatterns.
func (t Topic) CheckRecords(ignore *filter.Filter, partitions int) (*Records, error) {
	j, err := newJudge(t.Groups, ignore)
	if err != nil {
		return nil, err
	}
	return &Records{judge: j, counter: survey.NewCounter(partitions, survey.DefaultMemory), misplaced: map[placed]*Finding{}, kinds: map[Kind]int{}}, nil
}

// Add checks a record, and keeps none of its bytes.
func (c *Records) Add(partition int32, r *batch.Record) {
	c.count++
	c.counter.Add(partition, r)
	takers, wrong := c.judge.wrong(r.Key, r.Timestamp)
	if !wrong {
		return
	}
	key := r.Key[:min(len(r.Key), maxKeyShown)]
	id := placed{string(key), groupsID(takers), key == nil}
	known := c.misplaced[id]
	if known == nil {
		shown := text.Key(key)
		what := "the key " + shown
		if key == nil {
			what = "the records without a key"
		}
		f := misplaced(what, takers)
		if c.kinds[f.Kind]++; c.kinds[f.Kind] > maxMisplaced {
			return
		}
		f.Key, known = shown, &f
		c.misplaced[id], c.findings = known, append(c.findings, known)
	}
	known.Records++
}

// Count returns how many records were checked.
func (c *Records) Count() int64 { return c.count }

// Findings returns the keys that went to no group or several, those with the
// most records first, and then the patterns that matched no record.
func (c *Records) Findings() []Finding {
	if c.count == 0 {
		return []Finding{{Kind: Notice, Warning: true, Message: "there are no records to try the patterns on"}}
	}
	var findings []Finding
	for _, known := range c.findings {
		f := *known
		f.Message += fmt.Sprintf(" (%s %s in the topic)", humanize.Comma(f.Records), english.PluralWord(int(min(f.Records, 2)), "record", ""))
		findings = append(findings, f)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(b.Records, a.Records) })

	seen := c.counter.Keys(maxSuggesting)
	for i, g := range c.judge.groups {
		for _, u := range c.judge.filters[i].Unmatched(seen) {
			findings = append(findings, unmatched(g, u))
		}
	}
	return shorten(findings)
}

func unmatched(g Group, u filter.Unmatched) Finding {
	list := "keys"
	if u.Exclude {
		list = "exclude"
	}
	if u.Stream != "" && len(g.Streams) > 0 {
		list += " of stream " + u.Stream
	}
	message := fmt.Sprintf("%s, in the %s of group %s, matches no record", u.Pattern, list, g.Group)
	if len(u.Nearest) > 0 {
		message += fmt.Sprintf(": did you mean %s?", english.WordSeries(u.Nearest, "or"))
	}
	return Finding{Kind: Unmatched, Groups: []string{g.Group}, Pattern: u.Pattern, Nearest: u.Nearest, Message: message}
}

// Merge adds the findings from records to those from patterns. Where both are
// about one key, the one that counts its records stays.
func Merge(fromPatterns, fromRecords []Finding) []Finding {
	repeated := func(f Finding) bool {
		return f.Key != "" && slices.ContainsFunc(fromRecords, func(r Finding) bool {
			return r.Kind == f.Kind && r.Key == f.Key && slices.Equal(r.Groups, f.Groups)
		})
	}
	return append(slices.DeleteFunc(slices.Clone(fromPatterns), repeated), fromRecords...)
}
