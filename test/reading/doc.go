// Package reading tests how the real binary fetches from real Kafka: what it
// asks for, in which order, and from which broker.
package reading
