// Package backpressure holds what keeps keyfan within its means: the pacing of
// fetches under a broker's quota, byte budgets, and rate limits. It is pure:
// it has no clock and no locks, and the time is passed in.
package backpressure
