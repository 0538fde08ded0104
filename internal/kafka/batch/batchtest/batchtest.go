// Package batchtest builds record batches for tests, including the kinds that
// only a broker makes: compacted, empty, stamped on append, and markers.
package batchtest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/batch"
)

// Batch describes one batch. Records carry their own offsets, which may have gaps.
type Batch struct {
	Records []batch.Record
	// Base and End (exclusive) are the offsets that the batch spans. While End
	// is 0, both come from the records.
	Base, End int64
	Epoch     int32
	Codec     compress.Compression
	// Compress replaces Codec's own encoder, and also sees an uncompressed body.
	Compress   func(body []byte) []byte
	AppendTime int64 // if not 0, the broker's time, which stands for every record
	Producer   int64 // if not 0, the batch is in a transaction of this producer
	Control    bool
}

// Marker returns the batch that ends a transaction.
func Marker(offset, producer int64, commit bool) Batch {
	key := make([]byte, 4)
	if commit {
		key[3] = 1
	}
	return Batch{Records: []batch.Record{{Offset: offset, Key: key, Value: make([]byte, 6)}}, Producer: producer, Control: true}
}

// Encode returns the batches as one partition's bytes of a fetch reply.
func Encode(batches ...Batch) []byte {
	var data []byte
	for _, b := range batches {
		start := len(data)
		data = b.message().AppendTo(data)
		Seal(data[start:])
	}
	return data
}

// Seal sets the length and the CRC of one encoded batch to fit its bytes.
func Seal(b []byte) {
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
}

func (b Batch) message() *kmsg.RecordBatch {
	if b.End == 0 {
		b.Base, b.End = b.Records[0].Offset, b.Records[len(b.Records)-1].Offset+1
	}
	m := &kmsg.RecordBatch{
		FirstOffset: b.Base, LastOffsetDelta: int32(b.End - b.Base - 1), PartitionLeaderEpoch: b.Epoch,
		Magic: 2, Attributes: int16(b.Codec), ProducerID: -1, NumRecords: int32(len(b.Records)),
	}
	for i, r := range b.Records {
		if i == 0 {
			m.FirstTimestamp = r.Timestamp
		}
		m.MaxTimestamp = max(m.MaxTimestamp, r.Timestamp)
		m.Records = appendRecord(m.Records, r, m)
	}
	m.Records = b.compress(m.Records)
	if b.AppendTime != 0 {
		m.Attributes, m.MaxTimestamp = m.Attributes|0x08, b.AppendTime
	}
	if b.Producer != 0 {
		m.Attributes, m.ProducerID = m.Attributes|0x10, b.Producer
	}
	if b.Control {
		m.Attributes |= 0x20
	}
	return m
}

func appendRecord(dst []byte, r batch.Record, m *kmsg.RecordBatch) []byte {
	record := kmsg.Record{
		TimestampDelta64: r.Timestamp - m.FirstTimestamp, OffsetDelta: int32(r.Offset - m.FirstOffset),
		Key: r.Key, Value: r.Value,
	}
	body := record.AppendTo(nil)[1:] // without the length, which is still 0
	if r.Headers != nil {
		body = append(body[:len(body)-1], r.Headers...) // in place of the count of 0
	}
	return append(binary.AppendVarint(dst, int64(len(body))), body...)
}

func (b Batch) compress(body []byte) []byte {
	if b.Compress != nil {
		return b.Compress(body)
	}
	if b.Codec == compress.None || len(body) == 0 {
		return body
	}
	var out bytes.Buffer
	w := b.Codec.Codec().NewWriter(&out)
	if _, err := w.Write(body); err != nil {
		panic(err)
	}
	if err := w.Close(); err != nil {
		panic(err)
	}
	return out.Bytes()
}
