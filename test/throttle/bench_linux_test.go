//go:build kafka

package throttle

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

var (
	settle  = flag.Duration("settle", 30*time.Second, "how long the readers of BenchmarkQuota run before they are measured")
	measure = flag.Duration("measure", 2*time.Minute, "how long they are measured")
)

const (
	benchPartitions = 3
	benchBatch      = 64 << 10
	taskEvery       = 32 // so every batch has a task
)

// BenchmarkQuota has keyfan and franz-go work off one backlog, under each of
// two quotas, all four at once. It fails where keyfan misses a target.
func BenchmarkQuota(b *testing.B) {
	topic := newTenant(b, benchPartitions)
	// The first burst is worth 11 s of quota.
	bytes := int(5 * mB * (*settle + *measure + 30*time.Second).Seconds())
	records := 0
	for p := range int32(benchPartitions) {
		records += topic.fill(load{partition: p, key: "skip", bytes: bytes / benchPartitions, batch: benchBatch, taskEvery: taskEvery})
	}
	recordSize := logSize(b, topic) / float64(records)

	type pair struct {
		name          string
		quota         float64
		sidecar       *rig.Sidecar
		keyfan, franz meter
		rebalances    int64
		throttled     float64         // seconds, when it had settled
		settled       int             // connections to the broker
		seen          map[string]bool // those, and any since
	}
	pairs := []*pair{{name: "5MB/s", quota: 5 * mB}, {name: "500kB/s", quota: 500 * kB}}
	ctx, stop := context.WithCancel(b.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for _, p := range pairs {
		ours, theirs := tenant{topic.Another(), kafkatest.Name("keyfan"), b}, tenant{topic.Another(), kafkatest.Name("franz"), b}
		ours.limit(consumerByteRate, p.quota)
		theirs.limit(consumerByteRate, p.quota)
		p.sidecar = ours.start("--keys", "task", "--concurrency", "0")
		client := topic.Kafka.Client(b, kgo.ClientID(theirs.id), kgo.ConsumerGroup(theirs.Name), kgo.ConsumeTopics(topic.Topic))
		readers.Go(func() { work(ctx, b, p.sidecar, &p.keyfan) })
		readers.Go(func() { poll(ctx, b, client, &p.franz) })
	}

	time.Sleep(*settle)
	for _, p := range pairs {
		p.rebalances, p.seen = p.sidecar.Self().Rebalances, sockets(b, p.sidecar, topic.Kafka.Brokers[0])
		p.settled, p.throttled = len(p.seen), p.sidecar.Metric(throttledSeconds)
		p.keyfan.reset()
		p.franz.reset()
	}
	for end := time.Now().Add(*measure); time.Now().Before(end); time.Sleep(time.Second) {
		for _, p := range pairs {
			maps.Copy(p.seen, sockets(b, p.sidecar, topic.Kafka.Brokers[0]))
		}
	}

	b.ReportMetric(0, "ns/op")
	fmt.Println("\n| `consumer_byte_rate` | keyfan's share | longest pause | franz-go's share | longest pause | keyfan throttled for | rebalances | connections closed | added |\n|---|---|---|---|---|---|---|---|---|")
	for _, p := range pairs {
		rate, pause := p.keyfan.read()
		theirRate, theirPause := p.franz.read()
		share, rebalances := rate*recordSize/p.quota, p.sidecar.Self().Rebalances-p.rebalances
		// A connection is added when more calls overlap than before. One that ends is a reconnect.
		added, open := len(p.seen)-p.settled, descriptors(p.sidecar)
		maps.DeleteFunc(p.seen, func(socket string, _ bool) bool { return open[socket] })
		fmt.Printf("| %s | %.1f%% | %.2f s | %.1f%% | %.2f s | %.2f s | %d | %d | %d |\n",
			p.name, 100*share, pause.Seconds(), 100*theirRate*recordSize/p.quota, theirPause.Seconds(),
			p.sidecar.Metric(throttledSeconds)-p.throttled, rebalances, len(p.seen), added)
		if share < 0.9 || rebalances > 0 || len(p.seen) > 0 {
			b.Errorf("%s: the target is 90%% of the quota, with no rebalance or reconnect", p.name)
		}
		if p.quota == 5*mB && pause > theirPause/20 {
			b.Errorf("%s: the target is a twentieth of franz-go's longest pause", p.name)
		}
	}
}

// meter counts the records that a reader gets through, and its longest pause.
type meter struct {
	mu          sync.Mutex
	since, last time.Time
	records     int
	pause       time.Duration
}

func (m *meter) add(records int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if records > 0 {
		m.records, m.pause, m.last = m.records+records, max(m.pause, time.Since(m.last)), time.Now()
	}
}

func (m *meter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.since, m.last, m.records, m.pause = time.Now(), time.Now(), 0, 0
}

func (m *meter) read() (perSecond float64, pause time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return float64(m.records) / time.Since(m.since).Seconds(), max(m.pause, time.Since(m.last))
}

func work(ctx context.Context, b *testing.B, s *rig.Sidecar, m *meter) {
	for pull := (rig.Pull{Max: 1000, Wait: "20s"}); ; {
		reply, err := s.TryPull(ctx, pull)
		if err != nil {
			if ctx.Err() == nil {
				b.Error(err)
			}
			return
		}
		m.add(taskEvery * len(reply.Tasks))
		pull.Ack = rig.IDs(reply.Tasks)
	}
}

func poll(ctx context.Context, b *testing.B, client *kgo.Client, m *meter) {
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			if ctx.Err() == nil {
				b.Error(err)
			}
			return
		}
		m.add(fetches.NumRecords())
	}
}

// logSize is the bytes of all the topic's batches.
func logSize(b *testing.B, n tenant) (bytes float64) {
	dirs, err := n.Kafka.Admin(b).DescribeBrokerLogDirs(b.Context(), 0, nil)
	if err != nil {
		b.Fatal(err)
	}
	for _, p := range dirs.SortedPartitions() {
		if p.Topic == n.Topic {
			bytes += float64(p.Size)
		}
	}
	return bytes
}

// descriptors returns what a sidecar has open, such as "socket:[1234]".
func descriptors(s *rig.Sidecar) map[string]bool {
	own := map[string]bool{}
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.PID())) // the pattern is valid
	for _, file := range files {
		target, _ := os.Readlink(file) // it may have been closed since
		own[target] = true
	}
	return own
}

// sockets returns those of a sidecar's descriptors that lead to a broker.
func sockets(b *testing.B, s *rig.Sidecar, broker string) map[string]bool {
	own := descriptors(s)
	table, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		b.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(broker)
	number, _ := strconv.Atoi(port)
	found := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		const remote, inode = 2, 9
		f := strings.Fields(line)
		if socket := "socket:[" + f[inode] + "]"; own[socket] && strings.HasSuffix(f[remote], fmt.Sprintf(":%04X", number)) {
			found[socket] = true
		}
	}
	if len(found) == 0 {
		b.Fatalf("the sidecar has no connection to %s", broker)
	}
	return found
}
