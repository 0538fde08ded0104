package backpressure

import "time"

// account is a token bucket that is paid after the fact, since the size of a
// reply is known only then.
type account struct {
	balance float64 // bytes; negative is debt
	at      time.Time
}

func (a *account) accrue(now time.Time, rate float64) {
	if now.After(a.at) {
		if !a.at.IsZero() {
			a.balance = min(a.balance+rate*now.Sub(a.at).Seconds(), rate*maxCredit)
		}
		a.at = now
	}
}

// suspend drops the credit, and earns none until the given time.
func (a *account) suspend(until time.Time) { a.balance, a.at = min(a.balance, 0), until }

// window mirrors the broker's count of recent bytes.
type window []sample

type sample struct {
	at    time.Time
	bytes int
}

func (w *window) add(now time.Time, bytes int) {
	const resolution = 20 * time.Millisecond
	w.expire(now)
	if n := len(*w); n > 0 && now.Sub((*w)[n-1].at) < resolution {
		(*w)[n-1].bytes += bytes
	} else {
		*w = append(*w, sample{now, bytes})
	}
}

func (w *window) expire(now time.Time) {
	for len(*w) > 0 && now.Sub((*w)[0].at) > usualWindow {
		*w = (*w)[1:]
	}
}

// total returns the bytes in the window, and the time that the broker divides them by.
func (w *window) total(now time.Time) (bytes float64, length time.Duration) {
	w.expire(now)
	for _, s := range *w {
		bytes += float64(s.bytes)
	}
	if len(*w) > 0 {
		length = now.Sub((*w)[0].at)
	}
	if length < shortestWindow {
		length = shortestWindow + length%time.Second // it pads with whole seconds
	}
	return bytes, length
}
