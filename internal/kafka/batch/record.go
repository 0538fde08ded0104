// Package batch reads Kafka's record batches (format v2) in place. It looks at
// little more than each record's key, and allocates nothing for a record that
// it skips.
package batch

import (
	"encoding/binary"
	"iter"
)

// Record is one record of a partition. A nil Key or Value is Kafka's null,
// which differs from an empty one.
type Record struct {
	Offset    int64
	Timestamp int64 // milliseconds since 1970
	Key       []byte
	Value     []byte
	Headers   []byte // as Kafka encodes them, count first; nil when there are none
}

// Headers yields each key and value of Record.Headers, aliasing raw. A nil
// value is null. It stops early at malformed bytes, which Scan never emits.
func Headers(raw []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		count, i := varint(raw, 0)
		for ; count > 0; count-- {
			var key, value []byte
			key, i = field(raw, i)
			value, i = field(raw, i)
			if i < 0 || !yield(key, value) {
				return
			}
		}
	}
}

// AppendHeaders appends headers in the form of Record.Headers, so nothing at
// all where there are none. keys and values have the same length.
func AppendHeaders(dst []byte, keys, values [][]byte) []byte {
	if len(keys) == 0 {
		return dst
	}
	dst = binary.AppendVarint(dst, int64(len(keys)))
	for i, key := range keys {
		dst = append(binary.AppendVarint(dst, int64(len(key))), key...)
		if value := values[i]; value == nil {
			dst = binary.AppendVarint(dst, -1)
		} else {
			dst = append(binary.AppendVarint(dst, int64(len(value))), value...)
		}
	}
	return dst
}

// valueAndHeaders splits and validates what follows a record's key.
func valueAndHeaders(b []byte) (value, headers []byte, ok bool) {
	value, start := field(b, 0)
	count, i := varint(b, start)
	if count > 0 {
		headers = b[start:len(b):len(b)]
	}
	for ; count > 0 && i >= 0; count-- {
		var key []byte
		if key, i = field(b, i); key == nil {
			return nil, nil, false
		}
		_, i = field(b, i)
	}
	return value, headers, count == 0 && i == len(b)
}

// varint reads the zigzag varint at b[i:] and returns the index after it, or
// -1 if there is none. An index of -1 passes through, so a run of reads needs
// one check. Unlike binary.Varint it is small enough to be inlined.
func varint(b []byte, i int) (int64, int) {
	var u uint64
	for shift := uint(0); uint(i) < uint(len(b)) && shift < 64; shift += 7 {
		c := b[i]
		i++
		u |= uint64(c&0x7f) << shift
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), i
		}
	}
	return 0, -1
}

// field reads a length and that many bytes, nil for null, in the manner of varint.
func field(b []byte, i int) ([]byte, int) {
	n, i := varint(b, i)
	if n == -1 {
		return nil, i
	}
	if i < 0 || uint64(n) > uint64(len(b)-i) {
		return nil, -1
	}
	end := i + int(n)
	return b[i:end:end], end
}
