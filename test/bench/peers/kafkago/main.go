// Command kafkago reads a topic with kafka-go's Reader and a key check: one
// Reader for each partition, with large fetches and no group.
package main

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/segmentio/kafka-go"

	"github.com/keyfan/keyfan/test/bench/peers/peer"
)

func main() {
	job := peer.Args()
	var matched atomic.Int64
	var readers sync.WaitGroup
	for partition := range job.Partitions {
		readers.Go(func() {
			r := kafka.NewReader(kafka.ReaderConfig{
				Brokers: job.Brokers, Topic: job.Topic, Partition: partition,
				MaxBytes: 10e6, QueueCapacity: 1000, ReadLagInterval: -1, IsolationLevel: kafka.ReadCommitted,
			})
			for last := false; !last; {
				m := peer.Must(r.FetchMessage(context.Background()))
				if string(m.Key) == job.Key {
					matched.Add(1)
				}
				last = m.Offset+1 == m.HighWaterMark
			}
		})
	}
	readers.Wait()
	peer.Done(matched.Load())
}
