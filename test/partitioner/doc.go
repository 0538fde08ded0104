// Package partitioner tests --partitioner with the real binary on real Kafka:
// what it saves, and that it misses no task when it is wrong.
package partitioner
