package filter_test

import (
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/filter"
)

func TestBeforeIsTheComplementOfSince(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for _, text := range []string{"key", "k*", "re:k.y", "*"} {
		for _, at := range []time.Time{noon, noon.Add(1), noon.Add(time.Millisecond - 1)} {
			excluding := func(p filter.Pattern) *filter.Filter {
				f, err := filter.New([]filter.Stream{{Name: "default"}}, []filter.Pattern{p})
				if err != nil {
					t.Fatal(err)
				}
				return f
			}
			early, late := excluding(filter.Pattern{Text: text, Since: at}), excluding(filter.Pattern{Text: text, Before: at})
			for ms := noon.UnixMilli() - 2; ms <= noon.UnixMilli()+2; ms++ {
				before := time.UnixMilli(ms).Before(at)
				if (early.Match([]byte("key"), ms) == 0) != before || (late.Match([]byte("key"), ms) == 0) == before {
					t.Errorf("%q moves at %v, but a record of %v went to both sides, to neither or to the wrong one", text, at, time.UnixMilli(ms))
				}
			}
			if late.Fingerprint() == excluding(filter.Pattern{Text: text}).Fingerprint() {
				t.Errorf("%q: Before does not change the fingerprint", text)
			}
		}
	}
	_, err := filter.New([]filter.Stream{{Keys: []filter.Pattern{{Text: "key", Since: noon, Before: noon}}}}, nil)
	if err == nil || !strings.Contains(err.Error(), "can match nothing") {
		t.Errorf("an empty span of time gave %v", err)
	}
}
