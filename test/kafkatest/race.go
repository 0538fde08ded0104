//go:build race

package kafkatest

const race = true
