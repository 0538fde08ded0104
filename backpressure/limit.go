package backpressure

import (
	"math"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

// Limit bounds how fast tasks start and how many are in flight. The zero Limit
// allows everything.
type Limit struct {
	bucket      *rate.Limiter // nil for no rate
	maxInFlight int
}

// NewLimit returns a limit of so many tasks a second and in flight; 0 is none.
// A tenth of a second's tasks may start at once.
func NewLimit(perSecond float64, maxInFlight int) Limit {
	l := Limit{maxInFlight: maxInFlight}
	if perSecond > 0 {
		l.bucket = rate.NewLimiter(rate.Limit(perSecond), int(min(math.Ceil(perSecond/10), math.MaxInt32)))
	}
	return l
}

// Allow returns how many tasks may start now. If the rate allows none, retry is
// when it will; otherwise it is the zero time.
func (l Limit) Allow(now time.Time, inFlight int) (tasks int, retry time.Time) {
	tasks = l.Slots(inFlight)
	if l.bucket == nil {
		return tasks, time.Time{}
	}
	tokens := l.bucket.TokensAt(now)
	if tokens < 1 {
		return 0, now.Add(time.Duration(math.Ceil((1 - tokens) / float64(l.bucket.Limit()) * float64(time.Second))))
	}
	return min(tasks, int(tokens)), time.Time{}
}

// Slots is how many more tasks may be in flight.
func (l Limit) Slots(inFlight int) int {
	if l.maxInFlight == 0 {
		return math.MaxInt
	}
	return max(l.maxInFlight-inFlight, 0)
}

// Spend counts tasks that Allow let start.
func (l Limit) Spend(now time.Time, tasks int) {
	if l.bucket != nil && tasks > 0 {
		l.bucket.ReserveN(now, tasks)
	}
}

// KeyRates keeps a rate for each of the most recent keys. A key that it has
// forgotten starts afresh.
type KeyRates[K comparable] struct{ keys *simplelru.LRU[K, Limit] }

// NewKeyRates returns rates for up to so many keys.
func NewKeyRates[K comparable](keys int) KeyRates[K] {
	lru, _ := simplelru.NewLRU[K, Limit](max(keys, 1), nil) // fails only for a size below 1
	return KeyRates[K]{lru}
}

// Of returns the limit of a key, at the given rate.
func (r KeyRates[K]) Of(key K, perSecond float64) Limit {
	l, ok := r.keys.Get(key)
	if !ok || l.bucket == nil || l.bucket.Limit() != rate.Limit(perSecond) {
		l = NewLimit(perSecond, 0)
		r.keys.Add(key, l)
	}
	return l
}
