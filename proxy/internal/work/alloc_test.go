//go:build !race

package work

import "testing"

func TestAnIDAllocatesNothing(t *testing.T) {
	text := make([]byte, 0, IDLength)
	if n := testing.AllocsPerRun(1000, func() {
		if _, err := ParseID(sample.Append(text)); err != nil {
			t.Fatal(err)
		}
	}); n != 0 {
		t.Errorf("%v allocations to write and parse an id", n)
	}
}
