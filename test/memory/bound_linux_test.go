//go:build kafka

package memory

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/procstat"
	"github.com/keyfan/keyfan/test/rig"
)

const (
	boundMiB = 128 // the default buffer, plus 64
	// records of 10 kB fill the buffer more than twice.
	records, partitions = 16_000, 4
)

func TestLargeRepliesStayWithinTheBound(t *testing.T) {
	binary := kafkatest.PlainBinary(t)
	topic := rig.New(t, partitions)
	value := strings.Repeat("x", 10_000)
	for range records / 1000 {
		batch := make([]*kgo.Record, 1000)
		for i := range batch {
			batch[i] = topic.Record(int32(i%partitions), fmt.Sprint("key-", i), value)
		}
		topic.Kafka.Produce(t, batch...)
	}

	for name, stalled := range map[string]int{"workers that read": 0, "beside workers that stall": 32} {
		t.Run(name, func(t *testing.T) {
			s := rig.Start(t, rig.Options{Binary: binary, Env: topic.Another().Env(), Args: []string{"--concurrency=0"}})
			rig.Eventually(t, "a full buffer", func() bool { return s.Self().BufferBytes > 48<<20 })
			for range stalled {
				pullWithoutReading(t, s)
			}
			rig.Eventually(t, "a reply to each stalled worker", func() bool { return s.Self().Leases >= stalled })

			// The stalled workers have less than a quarter of the tasks.
			consume(t, s, records*3/4)
			peak, err := procstat.PeakMiB(s.PID())
			if t.Logf("peak: %.0f MiB", peak); err != nil || peak > boundMiB {
				t.Errorf("the sidecar took %.0f MiB, want at most %d (%v)", peak, boundMiB, err)
			}
		})
	}
}

func pullWithoutReading(t *testing.T, s *rig.Sidecar) {
	const body = `{"max":1000}`
	c, err := new(net.Dialer).DialContext(t.Context(), "unix", s.Socket)
	if err == nil {
		t.Cleanup(func() { c.Close() })
		_, err = fmt.Fprintf(c, "POST /v1/pull HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// consume has 16 workers pull and ack, until they have had so many tasks.
func consume(t *testing.T, s *rig.Sidecar, tasks int64) {
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
	defer cancel()
	var had atomic.Int64
	var workers sync.WaitGroup
	for range 16 {
		workers.Go(func() {
			for pull := (rig.Pull{Max: 1000, Wait: "200ms"}); had.Load() < tasks; {
				reply, err := s.TryPull(ctx, pull)
				if err != nil {
					t.Errorf("after %d of %d tasks: %v", had.Load(), tasks, err)
					return
				}
				had.Add(int64(len(reply.Tasks)))
				pull.Ack = rig.IDs(reply.Tasks)
			}
		})
	}
	workers.Wait()
}
