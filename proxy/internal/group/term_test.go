package group

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestFreshness(t *testing.T) {
	var published time.Time
	began := time.Now()
	tm := newTerm(t.Context(), 20*time.Second, func(until time.Time) { published = until })
	at := func(seconds int) time.Time { return began.Add(time.Duration(seconds) * time.Second) }
	freshUntil := func(why string, seconds int) {
		t.Helper()
		if !tm.fresh(at(seconds-1)) || tm.fresh(at(seconds)) || !published.Equal(at(seconds)) {
			t.Errorf("%s: fresh for %s, want %d s", why, published.Sub(began), seconds)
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
	if tm.fresh(at(20)) || !published.IsZero() {
		t.Error("fresh after the term")
	}
	if tm.confirm(at(21), true); tm.fresh(at(22)) || !published.IsZero() {
		t.Error("an answer that came after the term made it fresh again")
	}
}

// A second zero time could arrive after the next term's first confirmation.
func TestATermThatIsCutShortPublishesItsEndOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var published []time.Time
		life, stop := context.WithCancel(t.Context())
		tm := newTerm(life, time.Minute, func(until time.Time) { published = append(published, until) })
		tm.confirm(time.Now(), true)
		stop()
		synctest.Wait()
		if len(published) != 2 || !published[1].IsZero() {
			t.Fatalf("published %v, want a time and then zero", published)
		}
		if tm.end(nil); len(published) != 2 {
			t.Errorf("published %v after the end", published[2:])
		}
	})
}
