//go:build !kafka

package kafkatest

import "testing"

// Real says whether Shared is real Apache Kafka.
const Real = false

// Shared is the cluster for tests that run on both kinds of broker. Other tests
// may use it too, so take names from Topic and Group.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	c := Embedded(t)
	c.Fake = nil // real Kafka has none
	return c
}
