package batch_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"
	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/batch/batchtest"
	"github.com/keyfan/keyfan/test/kafkatest"
)

// awkward returns records with null, empty, binary and incompressible parts.
func awkward() []batch.Record {
	noise := make([]byte, 300<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	const now = 4_000_000_000_000 // so that no broker's retention applies
	return []batch.Record{
		{Offset: 0, Timestamp: now},
		{Offset: 1, Timestamp: now - 5000, Key: []byte{}, Value: []byte{}},
		{Offset: 2, Timestamp: now + 1, Key: []byte{0xff, 0}, Value: noise, Headers: batch.AppendHeaders(nil,
			[][]byte{[]byte("a"), []byte("a"), {}}, [][]byte{nil, {}, {0xfe}})},
		{Offset: 3, Timestamp: now, Key: []byte("k"), Value: bytes.Repeat([]byte("keyfan "), 40_000)},
	}
}

func wantRecords(t *testing.T, data []byte, want []batch.Record) {
	t.Helper()
	if got, err := scanAll(t, data, 0); err != nil || !reflect.DeepEqual(got.records, want) {
		t.Errorf("got the offsets %v (%v), or other bytes than were written", got.offsets(), err)
	}
}

func TestBatchesFromKafkaGo(t *testing.T) {
	for _, codec := range codecs { // its snappy has the xerial framing
		var records []protocol.Record
		for _, r := range awkward() {
			record := protocol.Record{Time: time.UnixMilli(r.Timestamp), Key: protocol.NewBytes(r.Key), Value: protocol.NewBytes(r.Value)}
			for key, value := range batch.Headers(r.Headers) {
				record.Headers = append(record.Headers, protocol.Header{Key: string(key), Value: value})
			}
			records = append(records, record)
		}
		set := protocol.RecordSet{Version: 2, Attributes: protocol.Attributes(codec), Records: protocol.NewRecordReader(records...)}
		var data bytes.Buffer
		if _, err := set.WriteTo(&data); err != nil {
			t.Fatal(err)
		}
		t.Run(codec.String(), func(t *testing.T) { wantRecords(t, data.Bytes()[4:], awkward()) })
	}
}

func TestBatchesFromFranzGoThroughABroker(t *testing.T) {
	cluster := kafkatest.Shared(t)
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		t.Run(codecs[i].String(), func(t *testing.T) {
			topic := cluster.Topic(t, 1, "message.timestamp.after.max.ms=9000000000000")
			client := cluster.Client(t, kgo.ProducerBatchCompression(codec), kgo.ManualFlushing())
			for _, r := range awkward() {
				record := &kgo.Record{Topic: topic, Timestamp: time.UnixMilli(r.Timestamp), Key: r.Key, Value: r.Value}
				for key, value := range batch.Headers(r.Headers) {
					record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(key), Value: value})
				}
				client.Produce(t.Context(), record, nil)
			}
			if err := client.Flush(t.Context()); err != nil {
				t.Fatal(err)
			}
			topics, err := cluster.Admin(t).ListTopics(t.Context(), topic)
			if err != nil {
				t.Fatal(err)
			}
			partition := kmsg.NewFetchRequestTopicPartition()
			partition.PartitionMaxBytes = 4 << 20
			req := kmsg.NewPtrFetchRequest()
			req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
			resp, err := req.RequestWith(t.Context(), client.Broker(int(topics[topic].Partitions[0].Leader)))
			if err != nil {
				t.Fatal(err)
			}
			data := resp.Topics[0].Partitions[0].RecordBatches
			wantRecords(t, data, awkward())
			// The producer may split the records, and compresses only what shrinks: the last one.
			var last kmsg.RecordBatch
			for ; len(data) > 0; data = data[12+last.Length:] {
				if err := last.ReadFrom(data); err != nil {
					t.Fatal(err)
				}
			}
			if got := int(last.Attributes & 7); got != i {
				t.Errorf("the last batch has codec %d, want %d", got, i)
			}
		})
	}
}

func TestFramings(t *testing.T) {
	lz4With := func(options ...lz4.Option) func([]byte) []byte {
		return func(body []byte) []byte {
			var out bytes.Buffer
			w := lz4.NewWriter(&out)
			if err := w.Apply(options...); err != nil {
				t.Fatal(err)
			}
			if _, err := io.Copy(w, bytes.NewBuffer(body)); err != nil || w.Close() != nil {
				t.Fatal(err)
			}
			return out.Bytes()
		}
	}
	linked := func(body []byte) []byte {
		out := []byte{0x04, 0x22, 0x4d, 0x18, 0x40, 0x40, 0xc0}
		for at := 0; at < len(body); at += 64 << 10 {
			block := make([]byte, 128<<10)
			n, err := lz4.CompressBlockWithDict(body[at:min(len(body), at+64<<10)], block, body[max(0, at-64<<10):at])
			if err != nil {
				t.Fatal(err)
			}
			out = append(binary.LittleEndian.AppendUint32(out, uint32(n)), block[:n]...)
		}
		return append(out, 0, 0, 0, 0)
	}
	small := lz4With(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	for name, b := range map[string]batchtest.Batch{
		"bare snappy":       {Codec: compress.Snappy, Compress: func(b []byte) []byte { return snappy.Encode(nil, b) }},
		"lz4 as Java's":     {Codec: compress.Lz4, Compress: small},
		"lz4 linked blocks": {Codec: compress.Lz4, Compress: linked},
		"lz4 in two frames": {Codec: compress.Lz4, Compress: func(b []byte) []byte { return slices.Concat(small(b[:9]), small(b[9:])) }},
		"lz4 with size and checksums": {Codec: compress.Lz4, Compress: func(b []byte) []byte {
			return lz4With(lz4.BlockChecksumOption(true), lz4.ChecksumOption(true), lz4.SizeOption(uint64(len(b))))(b)
		}},
	} {
		b.Records = awkward()
		t.Run(name, func(t *testing.T) { wantRecords(t, batchtest.Encode(b), awkward()) })
	}
}

func TestSizesAroundTheBuffers(t *testing.T) {
	for _, codec := range codecs[1:] {
		for _, size := range []int{256<<10 - 30, 256<<10 - 12, 256<<10 - 11, 256 << 10, 4<<20 - 13} {
			records := []batch.Record{{Value: bytes.Repeat([]byte("0123456"), size/7+1)[:size]}}
			t.Run(codec.String(), func(t *testing.T) {
				wantRecords(t, batchtest.Encode(batchtest.Batch{Records: records, Codec: codec}), records)
			})
		}
	}
}

// repeated returns a zstd frame of unstated size: head, and then zeros.
func repeated(head []byte, zeros int) []byte {
	frame := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, 0x58}
	block := func(kind, size int, content []byte) {
		header := size<<3 | kind
		frame = append(append(frame, byte(header), byte(header>>8), byte(header>>16)), content...)
	}
	const raw, last, run = 0, 1, 2
	block(raw, len(head), head)
	for ; zeros > 0; zeros -= 128 << 10 {
		block(run, min(zeros, 128<<10), []byte{0})
	}
	block(last, 0, nil)
	return frame
}

// inflating returns a batch of one record whose value is so many zeros.
func inflating(offset int64, size int) batchtest.Batch {
	head := binary.AppendVarint([]byte{0, 0, 0, 1}, int64(size))
	head = append(binary.AppendVarint(nil, int64(len(head)+size+1)), head...)
	return batchtest.Batch{Records: at(offset), Codec: compress.Zstd, Compress: func([]byte) []byte { return repeated(head, size+1) }}
}

func TestOneLargeBatchAtATimeAndOffTheHeap(t *testing.T) {
	const size, scanners = 32 << 20, 4
	data := batchtest.Encode(inflating(0, size), inflating(1, size), inflating(2, size))
	var inMemory, seen atomic.Int32
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var wg sync.WaitGroup
	for range scanners {
		wg.Go(func() {
			err := new(batch.Scanner).Scan(data, 0, nil, pickAll, func(c batch.Chunk) bool {
				defer inMemory.Add(-1)
				inMemory.Add(1)
				if bytes.Count(c.Matches[0].Value, []byte{0}) == size && inMemory.Load() == 1 {
					seen.Add(1)
				}
				return true
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	runtime.ReadMemStats(&after)
	if seen.Load() != 3*scanners {
		t.Errorf("%d of %d batches were whole and alone in memory", seen.Load(), 3*scanners)
	}
	if each := (after.TotalAlloc - before.TotalAlloc) / scanners; each > size*3/4 {
		t.Errorf("each scanner allocated %d MiB", each>>20)
	}
}

func TestBatchOverTheLimit(t *testing.T) {
	claim := batchtest.Batch{Records: at(1), Codec: compress.Snappy, Compress: func([]byte) []byte { return binary.AppendUvarint(nil, 1<<30) }}
	for _, b := range []batchtest.Batch{inflating(1, 4<<30), claim} {
		r, err := scanAll(t, batchtest.Encode(inflating(0, 5<<20), b), 0)
		if !errors.Is(err, batch.ErrTooLarge) || r.next != 1 || len(r.records) != 1 {
			t.Errorf("%v: got %v at %d", b.Codec, err, r.next)
		}
	}
}
