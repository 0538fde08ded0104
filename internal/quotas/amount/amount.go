// Package amount reads and shows the values and names in quota entries.
package amount

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/text"
)

// Unlimited is a value that no client reaches. Kafka has no way to say "no
// limit" at one level while a less specific level has one.
const Unlimited = 1e15

// maxName bounds a user or client id, so that journal events stay small.
const maxName = 512

// Bytes says whether a key counts bytes a second.
func Bytes(key quota.Key) bool { return key == quota.ProducerByteRate || key == quota.ConsumerByteRate }

// Parse reads a value above zero, or "unlimited".
func Parse(key quota.Key, s string) (value float64, err error) {
	clean := strings.ToLower(strings.Join(strings.Fields(s), ""))
	like := "10/s"
	switch {
	case clean == "unlimited":
		return Unlimited, nil
	case Bytes(key):
		var n int64
		n, err = text.ParseBytes(strings.TrimSuffix(strings.TrimSuffix(clean, "/sec"), "/s"))
		value, like = float64(n), "5MB/s, 1.5MiB/s or 5000000"
	case key == quota.RequestPercentage:
		value, err = strconv.ParseFloat(strings.TrimSuffix(clean, "%"), 64)
		like = "150%, where 100% is one thread"
	default:
		value, err = text.ParseRate(s)
	}
	if err != nil || !(value > 0 && value <= Unlimited) {
		return 0, fmt.Errorf("%q is not a value for %s: write one above zero like %s, or unlimited", s, key, like)
	}
	return value, nil
}

// Round makes a computed value one that Kafka takes: above zero, and whole
// where it counts bytes.
func Round(key quota.Key, value float64) float64 {
	if Bytes(key) {
		return max(math.Round(value), 1)
	}
	return max(math.Round(value*1000), 1) / 1000
}

// Format shows a value, and "none" for nil.
func Format(key quota.Key, value *float64) string {
	switch {
	case value == nil:
		return "none"
	case *value >= Unlimited:
		return "unlimited"
	case Bytes(key):
		return humanize.SIWithDigits(*value, 3, "B/s")
	case key == quota.RequestPercentage:
		return humanize.Ftoa(*value) + "%"
	}
	return humanize.Ftoa(*value) + "/s"
}

// Of is the value in a slot, and nil where there is none.
func Of(t quota.Table, slot quota.Slot) *float64 {
	if value, ok := t[slot]; ok {
		return &value
	}
	return nil
}

// Equal says whether two values, or absences, are the same.
func Equal(a, b *float64) bool { return a == b || (a != nil && b != nil && *a == *b) }

// Bare drops the "User:" that ACLs put before a principal, and says whether
// it was there. Kafka accepts a quota with that prefix, and never applies it.
func Bare(user string) (string, bool) {
	if prefix, name, ok := strings.Cut(user, ":"); ok && strings.EqualFold(prefix, "user") {
		return strings.TrimSpace(name), true
	}
	return user, false
}

// CheckName refuses what cannot be a user or a client id.
func CheckName(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the name is empty")
	case len(name) > maxName || !utf8.ValidString(name):
		return fmt.Errorf("the name %.40q must be UTF-8 of at most %d bytes", name, maxName)
	case name == "*":
		return fmt.Errorf("a quota takes no wildcard: %s stands for all that have no entry of their own", quota.Default)
	}
	return nil
}
