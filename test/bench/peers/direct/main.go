// Command direct follows a topic with franz-go. It prints a line once it has
// the first record, and at the end the delay of each later one in nanoseconds.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/bench/peers/peer"
)

func main() {
	job := peer.Args()
	client := peer.Must(kgo.NewClient(kgo.SeedBrokers(job.Brokers...), kgo.ConsumeTopics(job.Topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.DisableClientMetrics()))
	var delays []time.Duration
	for len(delays) < job.Records {
		fetches := client.PollFetches(context.Background())
		now := time.Now()
		peer.Check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			if delays = append(delays, now.Sub(peer.Must(peer.Sent(r.Value)))); len(delays) == 1 {
				fmt.Println("ready")
			}
		})
	}
	peer.Done(string(peer.Must(json.Marshal(delays[1:]))))
}
