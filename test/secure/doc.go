// Package secure tests the binary on real Kafka with TLS, SASL and ACLs, as
// docs/security.md describes them. The tests stand behind the build tag kafka.
package secure
