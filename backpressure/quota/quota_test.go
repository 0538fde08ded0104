package quota_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/keyfan/keyfan/backpressure/quota"
)

func TestEveryCombinationOfLevels(t *testing.T) {
	const d, key = quota.Default, quota.ConsumerByteRate
	order := [][2]string{{"u", "c"}, {"u", d}, {"u", ""}, {d, "c"}, {d, d}, {d, ""}, {"", "c"}, {"", d}}
	for set := range 1 << len(order) {
		table := quota.Table{
			{Entity: quota.Entity{User: "other"}, Key: key}:                             1,
			{Entity: quota.Entity{User: "u", Client: "other"}, Key: key}:                1,
			{Entity: quota.Entity{User: "u", Client: "c"}, Key: quota.ProducerByteRate}: 1,
		}
		var want, got []int
		for i, e := range order {
			if set&(1<<i) != 0 {
				table[quota.Slot{Entity: quota.Entity{User: e[0], Client: e[1]}, Key: key}] = float64(100 - i) // the tightest ranks last
				want = append(want, i+1)
			}
		}
		for _, entry := range table.Match("u", "c", key) {
			got = append(got, entry.Level())
		}
		if !slices.Equal(got, want) {
			t.Fatalf("matched the levels %v, want %v", got, want)
		}
	}
}

func ExampleTable_Match() {
	table := quota.Table{
		{Entity: quota.Entity{User: "search"}, Key: quota.ConsumerByteRate}:      5000,
		{Entity: quota.Entity{User: quota.Default}, Key: quota.ConsumerByteRate}: 1000,
	}
	for _, entry := range table.Match("search", quota.Default, quota.ConsumerByteRate) {
		fmt.Println(entry.Level(), entry.Entity, entry.Value)
	}
	// Output:
	// 3 user "search" 5000
	// 6 default user 1000
}
