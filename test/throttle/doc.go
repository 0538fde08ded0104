// Package throttle tests the keyfan binary under the quotas of a real broker.
// Everything in it is behind the build tag kafka.
package throttle
