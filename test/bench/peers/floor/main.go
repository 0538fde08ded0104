// Command floor does only what no consumer can leave out: it fetches from one
// broker on a blocking socket, checks each batch's CRC and decompresses it. It
// looks at no record, and prints how many the batches' headers count.
package main

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"log"
	"net"
	"os"
	"syscall"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/test/bench/peers/peer"
)

const fetchSize = 2 << 20

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	unzstd     = peer.Must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.IgnoreChecksum(true)))
	frame      = make([]byte, fetchSize+1<<10)
	plain      = make([]byte, 256<<10)
)

func main() {
	job := peer.Args()
	conn := peer.Must(net.Dial("tcp", job.Brokers[0]))
	socket := peer.Must(conn.(*net.TCPConn).File())
	peer.Check(conn.Close())
	peer.Check(syscall.SetNonblock(int(socket.Fd()), false))
	records := 0
	for partition := range int32(job.Partitions) {
		for offset, end := int64(0), int64(1); offset < end; {
			reply := fetch(socket, job.Topic, partition, offset)
			peer.Check(kerr.ErrorForCode(reply.ErrorCode))
			read := open(reply.RecordBatches)
			records, offset, end = records+read, offset+int64(read), reply.HighWatermark
		}
	}
	peer.Done(records)
}

func fetch(socket *os.File, topic string, partition int32, offset int64) kmsg.FetchResponseTopicPartition {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = partition, offset, fetchSize
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.IsolationLevel = 11, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	peer.Must(socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 0)))

	peer.Must(io.ReadFull(socket, frame[:4]))
	reply := frame[:binary.BigEndian.Uint32(frame)]
	peer.Must(io.ReadFull(socket, reply))
	resp := kmsg.FetchResponse{Version: req.Version}
	peer.Check(resp.ReadFrom(reply[4:])) // after the correlation id
	return resp.Topics[0].Partitions[0]
}

// open checks and decompresses whole batches, and counts their records.
func open(data []byte) (records int) {
	const crcFrom, lengthFrom = 21, 12
	for b := (kmsg.RecordBatch{}); b.ReadFrom(data) == nil; {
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
