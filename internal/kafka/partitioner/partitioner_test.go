package partitioner

import (
	"strings"
	"testing"
)

func TestBothNamesParse(t *testing.T) {
	for name, want := range map[string]Kind{"murmur2": 1, "Java": 1, "crc32": 2, "librdkafka": 2, "FNV1a": 3, "sarama": 3} {
		if got, err := Parse(name); got != want || err != nil {
			t.Errorf("%s is %d, %v; want %d", name, got, err, want)
		}
	}
	if _, err := Parse("sticky"); err == nil || !strings.Contains(err.Error(), `"sticky"`) {
		t.Errorf("an unknown name gives %v", err)
	}
}

func TestPlaceAllocatesNothing(t *testing.T) {
	key := []byte("kubernetes.cleanup-nodes")
	for _, k := range Kinds {
		layout := k.On(12)
		// The average is rounded down, which forgives a pool that the race detector empties.
		if n := testing.AllocsPerRun(1000, func() { layout.Place(key) }); n > 0 {
			t.Errorf("%v allocates %v times", k, n)
		}
	}
}
