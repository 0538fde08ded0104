package buffer

import (
	"testing"
	"time"
)

func TestTheScanWaitsLongerWhereGoingOnCostsASecondRead(t *testing.T) {
	for _, c := range []struct {
		name     string
		canSpill bool
		eighth   time.Duration // what an eighth of the buffer takes the workers
		backlog  time.Duration // and the rest of the log
		want     time.Duration // until the scan goes on
	}{
		{"quick tasks", false, time.Second, 20 * time.Second, 20 * time.Second},
		{"quick tasks, and a spill", true, time.Second, 20 * time.Second, Patience},
		{"a long backlog of quick tasks", false, time.Second, time.Minute, Patience},
		{"slow tasks", false, 10 * time.Second, 20 * time.Second, Patience},
		{"slow tasks, and a spill", true, 10 * time.Second, 20 * time.Second, Patience},
	} {
		const step = 100 * time.Millisecond
		var w wait
		var at time.Duration
		for start := time.Now(); at < c.backlog; at += step {
			now := start.Add(at)
			if at%c.eighth == 0 {
				w.end(now)
			}
			if w.begin(now); w.tooLong(now, int64(c.backlog-at), c.canSpill) {
				break
			}
		}
		if (at - c.want).Abs() > step {
			t.Errorf("%s: the scan went on after %v, want %v", c.name, at, c.want)
		}
	}
}
