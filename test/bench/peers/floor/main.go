// Command floor does only what no consumer can leave out: it fetches into one
// buffer, checks each batch's CRC and decompresses it. It looks at no record,
// and prints how many the batches' headers count.
package main

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"log"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/batch"
	"github.com/keyfan/keyfan/internal/wire"
	"github.com/keyfan/keyfan/test/bench/peers/peer"
)

const fetchSize = 4 << 20

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	unzstd     = peer.Must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.IgnoreChecksum(true)))
	plain      = make([]byte, 256<<10)
)

func main() {
	job, ctx := peer.Args(), context.Background()
	client := peer.Must(wire.New(wire.Config{Brokers: job.Brokers}))
	topic := peer.Must(client.Topic(ctx, job.Topic))
	var buf []byte
	records := 0
	for partition, route := range topic.Partitions {
		for offset, end := int64(0), int64(1); offset < end; {
			asked := kmsg.NewFetchRequestTopicPartition()
			asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = int32(partition), offset, fetchSize
			req := kmsg.NewPtrFetchRequest()
			req.IsolationLevel = 1
			req.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Name, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
			reply := peer.Must(client.Fetch(ctx, route.Leader, req, &buf)).Topics[0].Partitions[0]
			peer.Check(wire.Code(reply.ErrorCode))
			next, whole, _ := batch.Whole(reply.RecordBatches)
			records += open(reply.RecordBatches[:whole])
			offset, end = max(next, offset), reply.HighWatermark
		}
	}
	peer.Done(records)
}

// open checks and decompresses whole batches, and counts their records.
func open(data []byte) (records int) {
	const crcFrom, lengthFrom = 21, 12
	for len(data) > 0 {
		var b kmsg.RecordBatch
		peer.Check(b.ReadFrom(data))
		size := lengthFrom + int(b.Length)
		if crc32.Checksum(data[crcFrom:size], castagnoli) != uint32(b.CRC) {
			log.Fatalf("the batch at offset %d has a wrong CRC", b.FirstOffset)
		}
		switch codec := b.Attributes & 7; codec {
		case 0:
		case 2:
			peer.Must(snappy.Decode(plain, b.Records))
		case 3:
			// The benchmark's producer writes a frame of one block.
			const blockSizeAt, stored = 7, 1 << 31
			if n := binary.LittleEndian.Uint32(b.Records[blockSizeAt:]); n < stored {
				peer.Must(lz4.UncompressBlock(b.Records[blockSizeAt+4:][:n], plain))
			}
		case 4:
			peer.Must(unzstd.DecodeAll(b.Records, plain[:0]))
		default:
			log.Fatalf("codec %d is not benchmarked", codec)
		}
		records, data = records+int(b.NumRecords), data[size:]
	}
	return records
}
