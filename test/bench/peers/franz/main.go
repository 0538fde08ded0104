// Command franz reads a topic with franz-go and a key check, with its memory
// pools and no group.
package main

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/bench/peers/peer"
)

type pools struct{ bytes, records sync.Pool }

func get[T any](p *sync.Pool, size int) []T {
	if s, ok := p.Get().(*[]T); ok && cap(*s) >= size {
		return *s
	}
	return make([]T, size, size+size/8)
}

func (p *pools) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return get[byte](&p.bytes, 64<<10)
}

func (p *pools) PutDecompressBytes(b []byte)   { p.bytes.Put(&b) }
func (p *pools) GetRecords(n int) []kgo.Record { return get[kgo.Record](&p.records, n) }
func (p *pools) PutRecords(r []kgo.Record)     { p.records.Put(&r) }

func main() {
	job := peer.Args()
	client := peer.Must(kgo.NewClient(kgo.SeedBrokers(job.Brokers...), kgo.ConsumeTopics(job.Topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.WithPools(&pools{}), kgo.DisableClientMetrics()))
	read, matched := 0, 0
	for read < job.Records {
		fetches := client.PollFetches(context.Background())
		peer.Check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			if read++; string(r.Key) == job.Key {
				matched++
			}
			r.Recycle()
		})
	}
	peer.Done(matched)
}
