package survey

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/internal/kafka/batch"
)

func TestAFloodOfKeysKeepsTheLargest(t *testing.T) {
	const memory, flood = 256 << 10, 200_000
	random := rand.New(rand.NewPCG(1, 2))
	c := NewCounter(4, memory)
	truth := map[string]int64{}
	add := func(key string, size int) {
		truth[key]++
		if c.Add(random.Int32N(4), &batch.Record{Key: []byte(key), Value: make([]byte, size)}); c.used > memory || len(c.keys)*keyOverhead > memory {
			t.Fatalf("%d keys take %d bytes", len(c.keys), c.used)
		}
	}
	add("heavy", 8<<20)
	for i := range flood {
		add(fmt.Sprint("entity-", i), 1)
		if i > flood/2 && i%10 == 0 { // these begin when memory has long been full
			add(fmt.Sprint("busy-", random.IntN(5)), 1)
		}
	}

	r := c.Report(ByRecords, 5)
	if !r.Approximate || r.DistinctKeys < flood*95/100 || r.DistinctKeys > flood*105/100 || r.Undercount > flood/100 {
		t.Errorf("approximate %t, %d keys, undercount %d", r.Approximate, r.DistinctKeys, r.Undercount)
	}
	for _, k := range r.Keys {
		if want := truth[string(k.Key)]; !strings.HasPrefix(string(k.Key), "busy-") || k.Records > want || k.Records+r.Undercount < want {
			t.Errorf("%s has %d records, and truly %d", k.Key, k.Records, want)
		}
	}
	if top := c.Report(ByBytes, 1).Keys; string(top[0].Key) != "heavy" {
		t.Errorf("the largest by bytes is %s", top[0].Key)
	}
	var out strings.Builder
	if err := r.Print(&out, "t"); err != nil || !strings.Contains(out.String(), "about 2") && !strings.Contains(out.String(), "about 19") ||
		!strings.Contains(out.String(), "too many keys") || !strings.Contains(out.String(), "none fits") {
		t.Errorf("%v\n%s", err, &out)
	}
}
