package group

import (
	"testing"
	"time"
)

func TestFreshness(t *testing.T) {
	tm := newTerm(t.Context(), 20*time.Second)
	at := func(seconds int) time.Time { return tm.began.Add(time.Duration(seconds) * time.Second) }
	freshUntil := func(why string, seconds int) {
		t.Helper()
		if !tm.fresh(at(seconds-1)) || tm.fresh(at(seconds)) {
			t.Errorf("%s: fresh for %s, want %d s", why, time.Duration(tm.safeFor.Load()), seconds)
		}
	}
	tm.enter(1)
	tm.confirm(at(0), false)
	if tm.fresh(at(0)) {
		t.Error("fresh before the first sync")
	}
	tm.confirm(at(1), true)
	freshUntil("a session from the request", 21)
	tm.confirm(at(5), false)
	freshUntil("a heartbeat in a rebalance", 25)
	tm.confirm(at(19), false)
	freshUntil("the rebalance timer, in case the join never arrived", 31)
	tm.enter(2)
	freshUntil("the join arrived", 39)
	tm.confirm(at(2), true)
	freshUntil("a late answer", 39)
	tm.end(nil)
	if tm.fresh(at(20)) {
		t.Error("fresh after the term")
	}
}
