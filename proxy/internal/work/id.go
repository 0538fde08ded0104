package work

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"sync"
)

// ID names one lease of one task. It holds all that an owner needs to find the
// task, so any sidecar can serve an id that another gave out. Its fields are in
// an order without padding, which a map hashes in one step.
type ID struct {
	Topic     [16]byte // Kafka's id of the topic, which a topic made anew does not share
	Offset    int64
	KeyHash   uint64 // 48 bits
	Nonce     uint64 // random and never 0
	Partition int32
	Attempt   int32 // from 1
	Redriven  bool  // Topic is the dead-letter topic
}

// The layout of an id before base64: version, flags, topic, partition, offset,
// key hash, attempt, nonce, and a CRC-32, which catches an id that was cut or mistyped.
const (
	idVersion = 1
	idBytes   = 2 + 16 + 4 + 8 + 6 + 4 + 8 + 3
	// IDLength is the length of every id's text.
	IDLength = idBytes / 3 * 4
)

// ErrBadID reports text that is not a task id.
var ErrBadID = errors.New("not a task id: send the id of a pulled task unchanged")

// Append adds the id's text, which is safe in JSON, URLs and shells, to dst.
func (id ID) Append(dst []byte) []byte {
	var raw [idBytes + 1]byte
	raw[0] = idVersion
	if id.Redriven {
		raw[1] = 1
	}
	copy(raw[2:], id.Topic[:])
	binary.LittleEndian.PutUint32(raw[18:], uint32(id.Partition))
	binary.LittleEndian.PutUint64(raw[22:], uint64(id.Offset))
	binary.LittleEndian.PutUint64(raw[30:], id.KeyHash)
	binary.LittleEndian.PutUint32(raw[36:], uint32(id.Attempt))
	binary.LittleEndian.PutUint64(raw[40:], id.Nonce)
	binary.LittleEndian.PutUint32(raw[48:], checksum(&raw))
	return base64.RawURLEncoding.AppendEncode(dst, raw[:idBytes])
}

// summed lends checksum its memory. Whatever hash/crc32 reads must be on the
// heap, and writing or parsing an id must not allocate.
var summed = sync.Pool{New: func() any { return new([64]byte) }}

// hash/crc32 uses the CPU's instructions from 64 bytes on. So checksum puts zeros
// before an id's 48, which flips these bits of any sum.
var padding = crc32.ChecksumIEEE(make([]byte, 64)) ^ crc32.ChecksumIEEE(make([]byte, 48))

// checksum is the CRC-32 of all that comes before it in an id.
func checksum(raw *[idBytes + 1]byte) uint32 {
	padded, _ := summed.Get().(*[64]byte)
	defer summed.Put(padded)
	copy(padded[16:], raw[:])
	return crc32.ChecksumIEEE(padded[:]) ^ padding
}

func (id ID) String() string { return string(id.Append(nil)) }

// ParseID reads the text that Append wrote.
func ParseID(text []byte) (ID, error) {
	var raw [idBytes + 1]byte
	if len(text) != IDLength {
		return ID{}, ErrBadID
	}
	n, err := base64.RawURLEncoding.Decode(raw[:], text)
	if err != nil || n != idBytes || raw[0] != idVersion || raw[1] > 1 ||
		binary.LittleEndian.Uint32(raw[48:]) != checksum(&raw)&(1<<24-1) {
		return ID{}, ErrBadID
	}
	id := ID{
		Topic:     [16]byte(raw[2:18]),
		Redriven:  raw[1] == 1,
		Partition: int32(binary.LittleEndian.Uint32(raw[18:])),
		Offset:    int64(binary.LittleEndian.Uint64(raw[22:])),
		KeyHash:   binary.LittleEndian.Uint64(raw[30:]) & (1<<48 - 1),
		Attempt:   int32(binary.LittleEndian.Uint32(raw[36:])),
		Nonce:     binary.LittleEndian.Uint64(raw[40:]),
	}
	if id.Partition < 0 || id.Offset < 0 || id.Attempt < 1 || id.Attempt == math.MaxInt32 || id.Nonce == 0 {
		return ID{}, ErrBadID
	}
	return id, nil
}
