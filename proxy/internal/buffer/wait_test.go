package buffer

import (
	"testing"
	"time"
)

func TestTheScanWaitsOnlyForWorkersThatKeepUp(t *testing.T) {
	const never = time.Hour
	for _, c := range []struct {
		name          string
		absent, clear time.Duration // before the workers come, and what the lag then takes them
		eighth        time.Duration // what an eighth of the buffer takes them
		want          time.Duration // from their coming until the scan parks
	}{
		{"quick", 0, 20 * time.Second, time.Second, never},
		{"quick, but late", time.Minute, 20 * time.Second, time.Second, never},
		{"a long backlog", 0, 10 * time.Minute, time.Second, Patience},
		{"slow tasks", 0, 20 * time.Second, 10 * time.Second, Patience},
	} {
		const step = 100 * time.Millisecond
		var p wait
		start, got := time.Now(), never
		for at := -c.absent; at < c.clear && got == never; at += step {
			now := start.Add(at)
			if at > 0 && at%c.eighth == 0 {
				p.end(now)
			}
			p.begin(now)
			if p.observe(now, at >= 0, int64(c.clear-max(at, 0))); p.tooLong(now) {
				got = at
			}
		}
		if (got - c.want).Abs() > step {
			t.Errorf("%s: the scan went on after %v, want %v", c.name, got, c.want)
		}
	}
}
