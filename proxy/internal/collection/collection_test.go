package collection

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCollectionsMatchPlainOnes(t *testing.T) {
	type item struct {
		key   int64
		link  Link[*item]
		place Place[*item]
	}
	r, items := rand.New(rand.NewPCG(1, 2)), make([]item, 600)
	var (
		ring  Ring[*item]
		heap  Heap[*item]
		table Map[*item, bool]
		want  []*item
	)
	for step := range 20_000 {
		it, in := &items[r.IntN(len(items))], r.IntN(20) > 0 == (step/2500%2 == 0) // it grows and shrinks in turn
		it.key, it.link.Item, it.place.Item = r.Int64N(1000), it, it
		ring.Set(&it.link, in)
		heap.Set(&it.place, it.key, in)
		switch at := slices.Index(want, it); {
		case in && at < 0:
			want = append(want, it)
			table.Put(it, true)
		case !in && at >= 0:
			want = slices.Delete(want, at, at+1)
			table.Delete(it)
		case len(want) > 0:
			want = append(want[1:], want[0])
			ring.Rotate()
		}
		least := int64(Never)
		for _, each := range want {
			least = min(least, each.key)
		}
		if !slices.Equal(slices.Collect(ring.All()), want) || table.Len() != len(want) || table.Get(it) != in {
			t.Fatalf("step %d: the ring or the map differs", step)
		}
		if heap.Len() != len(want) || heap.Least() != least || len(want) > 0 && heap.First().key != least {
			t.Fatalf("step %d: the heap's least key is %d, want %d", step, heap.Least(), least)
		}
	}
}
