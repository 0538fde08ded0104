package reader

import (
	"testing"
	"time"
)

func TestCatchUpReadsParkedRecordsAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.partition(topic).send(mine, "a", "b").send("other", "x").send(mine, "c").route()
		p.expect(atOnce, "a", "b", "c")
		p.expectNothing(time.Minute)
		p.tasks.park(1)
		p.expect(atOnce, "b again for 0", "c again for 0")
		p.expectNothing(time.Minute)

		p.tasks.change(func() { p.tasks.unmatched = true })
		p.tasks.park(2)
		p.expect(atOnce, "x again for -1", "c again for 0")
		if s := w.Stats(); s.CatchUpBytes == 0 || s.RecordsScanned != 4 {
			w.t.Errorf("got %+v", s)
		}
	})
}
