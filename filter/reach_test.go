package filter_test

import (
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/filter"
)

func TestReachesFindsEveryStreamThatAKeyHasAtSomeTime(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	f := build(t, []filter.Stream{
		{Name: "for an hour", Keys: []filter.Pattern{{Text: "a.moved", Since: noon, Before: noon.Add(time.Hour)}}},
		{Name: "prefix", Keys: patterns("a.*"), Exclude: patterns("a.out")},
		{Name: "regexp", Keys: patterns("re:b[0-9]")},
	}, filter.Pattern{Text: "b7"})
	for key, want := range map[string][]int{"a.moved": {0, 1}, "a.x": {1}, "a.out": nil, "b1": {2}, "b7": nil, "": nil} {
		for stream := range 3 {
			if got := f.Reaches([]byte(key), stream); got != slices.Contains(want, stream) {
				t.Errorf("key %q reaches stream %d: %v", key, stream, got)
			}
		}
	}
	if unmatched := f.Unmatched(nil); len(unmatched) < 3 {
		t.Errorf("only %v count as unmatched, though no record was seen", unmatched)
	}
}
