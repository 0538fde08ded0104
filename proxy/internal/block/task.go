package block

import (
	"encoding/binary"

	"github.com/keyfan/keyfan/internal/kafka/batch"
)

// A record is encoded as these little-endian numbers, then its key, value and
// headers. A length of -1 is Kafka's null.
const (
	atOffset    = 0
	atTimestamp = 8
	atHash      = 16 // names its lane
	atSize      = 24 // of all of it
	atKeyLen    = 28
	atValueLen  = 32
	headerSize  = 36
)

var order = binary.LittleEndian

// Task is one record in memory. The zero value is none.
type Task struct{ span }

func encodedSize(r *batch.Record) int { return headerSize + len(r.Key) + len(r.Value) + len(r.Headers) }

// SizeOf is the Size that a record would have as a task.
func SizeOf(r *batch.Record) int64 { return int64(encodedSize(r)) }

func (b *block) write(r *batch.Record, hash uint64) span {
	s := b.extend(encodedSize(r))
	data := s.bytes()
	order.PutUint64(data[atOffset:], uint64(r.Offset))
	order.PutUint64(data[atTimestamp:], uint64(r.Timestamp))
	order.PutUint64(data[atHash:], hash)
	order.PutUint32(data[atSize:], uint32(len(data)))
	order.PutUint32(data[atKeyLen:], lengthOf(r.Key))
	order.PutUint32(data[atValueLen:], lengthOf(r.Value))
	rest := data[headerSize:]
	rest = rest[copy(rest, r.Key):]
	copy(rest[copy(rest, r.Value):], r.Headers)
	return s
}

func lengthOf(field []byte) uint32 {
	if field == nil {
		return ^uint32(0)
	}
	return uint32(len(field))
}

// first is the first record of a span.
func (s span) first() Task {
	s.to = s.from + int32(order.Uint32(s.bytes()[atSize:]))
	return Task{s}
}

// Loaded reports whether t is a task. The other methods need one.
func (t Task) Loaded() bool { return t.block != nil }

// Offset is the record's.
func (t Task) Offset() int64 { return int64(order.Uint64(t.bytes()[atOffset:])) }

// Timestamp is the record's.
func (t Task) Timestamp() int64 { return int64(order.Uint64(t.bytes()[atTimestamp:])) }

// Hash names the task's lane.
func (t Task) Hash() uint64 { return order.Uint64(t.bytes()[atHash:]) }

// Size is the bytes that the task takes in its block.
func (t Task) Size() int64 { return int64(t.size()) }

// Record returns the record, whose bytes are the block's: read them only.
func (t Task) Record() batch.Record {
	data := t.bytes()
	r := batch.Record{Offset: t.Offset(), Timestamp: t.Timestamp()}
	rest := data[headerSize:len(data):len(data)]
	if n := int32(order.Uint32(data[atKeyLen:])); n >= 0 {
		r.Key, rest = rest[:n:n], rest[n:]
	}
	if n := int32(order.Uint32(data[atValueLen:])); n >= 0 {
		r.Value, rest = rest[:n:n], rest[n:]
	}
	if len(rest) > 0 {
		r.Headers = rest
	}
	return r
}

// Release gives up a task that is in no list, if there is one.
func (t *Task) Release() {
	if t.Loaded() {
		t.block.use(-t.size())
		*t = Task{}
	}
}

// Compact moves a task that is in no list out of a block that is partly waste.
func (t *Task) Compact() {
	if t.Loaded() {
		t.span = t.compacted()
	}
}
