package backpressure

import (
	"math"
	"testing"
	"time"
)

func TestLimitKeepsToItsRate(t *testing.T) {
	for _, perSecond := range []float64{0.5, 7, 500} {
		limit, start, started := NewLimit(perSecond, 0), time.Unix(1000, 0), 0
		for now := start; now.Sub(start) < 100*time.Second; {
			tasks, retry := limit.Allow(now, 0)
			limit.Spend(now, tasks)
			if started += tasks; tasks == 0 {
				now = retry
			}
		}
		if want := 100 * perSecond; math.Abs(float64(started)-want) > 1+perSecond/10 {
			t.Errorf("%d tasks started at %v a second, want %v", started, perSecond, want)
		}
	}
}

func TestLimitBoundsTasksInFlight(t *testing.T) {
	for inFlight, want := range []int{2, 1, 0, 0} {
		if got, retry := NewLimit(0, 2).Allow(time.Time{}, inFlight); got != want || !retry.IsZero() {
			t.Errorf("with %d in flight: %d more, retry at %v", inFlight, got, retry)
		}
	}
}

func TestKeyRatesAreApartAndBounded(t *testing.T) {
	rates, now := NewKeyRates[string](2), time.Unix(1000, 0)
	for i, c := range []struct {
		key  string
		want int
	}{{"a", 1}, {"a", 0}, {"b", 1}, {"c", 1}, {"b", 0}, {"a", 1}} {
		limit := rates.Of(c.key, 1)
		got, _ := limit.Allow(now, 0)
		if limit.Spend(now, got); got != c.want {
			t.Errorf("step %d: key %s may start %d, want %d", i, c.key, got, c.want)
		}
	}
}

func TestBudgetKeepsAReserveForEachAccount(t *testing.T) {
	b := NewBudget(2, 20)
	b.Add(0, 150)
	if b.Room(0, 100) != 0 || b.Room(1, 100) != 10 {
		t.Errorf("room %d and %d, want 0 and 10", b.Room(0, 100), b.Room(1, 100))
	}
	if b.Add(0, -120); b.Used() != 30 || b.Room(0, 100) != 70 {
		t.Errorf("used %d, room %d", b.Used(), b.Room(0, 100))
	}
}
