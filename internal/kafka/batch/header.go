package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// Where the fields of a batch's header lie.
const (
	lengthAt       = 8
	epochAt        = 12 // the length counts from here
	magicAt        = 16 // the same in every format
	crcAt          = 17
	attributesAt   = 21 // the CRC covers the bytes from here on
	lastDeltaAt    = 23
	timestampAt    = 27
	maxTimestampAt = 35
	producerAt     = 43
	countAt        = 57
	headerSize     = 61
)

// Bits of a batch's attributes.
const (
	codecBits     = 0x07
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// encoded is one whole v2 batch, as Kafka stores it.
type encoded []byte

func (b encoded) int32At(i int) int32 { return int32(binary.BigEndian.Uint32(b[i:])) }
func (b encoded) int64At(i int) int64 { return int64(binary.BigEndian.Uint64(b[i:])) }

func (b encoded) base() int64        { return b.int64At(0) }
func (b encoded) epoch() int32       { return b.int32At(epochAt) }
func (b encoded) producer() int64    { return b.int64At(producerAt) }
func (b encoded) count() int         { return int(b.int32At(countAt)) }
func (b encoded) codec() byte        { return b[attributesAt+1] & codecBits }
func (b encoded) has(flag byte) bool { return b[attributesAt+1]&flag != 0 }

// end is the offset after the batch. Compaction removes records but keeps this.
func (b encoded) end() int64 { return b.base() + int64(b.int32At(lastDeltaAt)) + 1 }

// check verifies the CRC and the header. The batch before it ended at floor.
func (b encoded) check(floor int64) error {
	stated, actual := binary.BigEndian.Uint32(b[crcAt:]), crc32.Checksum(b[attributesAt:], castagnoli)
	switch {
	case stated != actual:
		return corrupt("its CRC is %08x, but its bytes give %08x", stated, actual)
	case b.base() < floor || b.end() <= b.base():
		return corrupt("its offsets are out of order")
	case b.count() < 0:
		return corrupt("it counts %d records", b.count())
	}
	return nil
}

// sizeOf returns the size of the batch that begins data. That is more than
// len(data) for one that is cut off, and 0 if too little is left to tell.
func sizeOf(data []byte) (int, error) {
	if len(data) < epochAt {
		return 0, nil
	}
	length := int(encoded(data).int32At(lengthAt))
	if len(data) > magicAt {
		switch magic := data[magicAt]; {
		case magic < 2:
			return 0, ErrOldFormat
		case magic > 2:
			return 0, corrupt("it states the unknown format v%d", magic)
		}
	}
	if length < headerSize-epochAt || length > math.MaxInt32-epochAt {
		if len(data) <= magicAt {
			return 0, nil // perhaps the start of an older, shorter format
		}
		return 0, corrupt("it states a length of %d", length)
	}
	return epochAt + length, nil
}

// First returns the first offset of the batch that begins data. Whole must have
// found something in data.
func First(data []byte) int64 { return encoded(data).base() }

// Whole measures one partition's bytes of a fetch reply from the batch headers
// alone. It returns the offset after the last whole batch (-1 if there is
// none), the bytes of the whole batches, and the full size of a cut-off last
// batch (0 if there is none, or too little of it).
//
// The bytes from an unreadable header on count as whole, so a caller that
// scans whenever size > 0 gets Scan's error.
func Whole(data []byte) (next int64, size, cut int) {
	next = -1
	for {
		rest := data[size:]
		n, err := sizeOf(rest)
		if err != nil {
			return next, len(data), 0
		}
		if n == 0 || n > len(rest) {
			return next, size, n
		}
		next = encoded(rest).end()
		size += n
	}
}
