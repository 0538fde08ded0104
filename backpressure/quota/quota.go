// Package quota works out which of a Kafka cluster's client quotas holds for a
// client. For each key the most specific entry wins, not the tightest.
package quota

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Key is a kind of quota. Each holds per broker.
type Key string

// The four kinds of client quota.
const (
	ProducerByteRate       Key = "producer_byte_rate"       // bytes a second
	ConsumerByteRate       Key = "consumer_byte_rate"       // bytes a second
	RequestPercentage      Key = "request_percentage"       // 100 is one thread's time
	ControllerMutationRate Key = "controller_mutation_rate" // partitions made or deleted a second
)

// Keys lists the four keys.
func Keys() []Key {
	return []Key{ProducerByteRate, ConsumerByteRate, RequestPercentage, ControllerMutationRate}
}

// Default stands for every user, or every client id, that has no entry of its own.
const Default = "<default>"

// Entity is whom an entry is for. Each part is a name, Default, or empty where
// the entry does not have that part. A user is a principal without "User:".
type Entity struct {
	User   string `json:"user,omitempty"`
	Client string `json:"client_id,omitempty"`
}

// Level is the entity's rank, from 1 for a named user and client id, which
// beats all others, to 8 for the default client id.
func (e Entity) Level() int { return 3*vagueness(e.User) + vagueness(e.Client) + 1 }

func vagueness(name string) int {
	switch name {
	case "":
		return 2
	case Default:
		return 1
	}
	return 0
}

// String is safe for a terminal: it quotes the names.
func (e Entity) String() string {
	var parts []string
	for _, part := range [][2]string{{"user", e.User}, {"client", e.Client}} {
		if part[1] == Default {
			parts = append(parts, "default "+part[0])
		} else if part[1] != "" {
			parts = append(parts, part[0]+" "+strconv.Quote(part[1]))
		}
	}
	return strings.Join(parts, ", ")
}

// Slot is the place of one value: one key of one entity.
type Slot struct {
	Entity
	Key Key `json:"key"`
}

// Compare orders slots by user, client id and key.
func (s Slot) Compare(t Slot) int {
	return cmp.Or(cmp.Compare(s.User, t.User), cmp.Compare(s.Client, t.Client), cmp.Compare(s.Key, t.Key))
}

// Entry is a slot with its value.
type Entry struct {
	Slot
	Value float64 `json:"value"`
}

// Table is a cluster's entries.
type Table map[Slot]float64

// Match returns the entries for a key that match a client. The first is in
// force and shadows the rest; with none, the client has no limit. Default as
// a name asks about a user or client id that has no entry of its own.
func (t Table) Match(user, clientID string, key Key) []Entry {
	var entries []Entry
	for _, u := range candidates(user) {
		for _, c := range candidates(clientID) {
			slot := Slot{Entity{u, c}, key}
			if value, ok := t[slot]; ok {
				entries = append(entries, Entry{slot, value})
			}
		}
	}
	return entries
}

func candidates(name string) []string {
	return slices.Compact([]string{cmp.Or(name, Default), Default, ""})
}
