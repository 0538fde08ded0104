//go:build kafka

package fault

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/control"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/linktest"
	"github.com/keyfan/keyfan/test/rig"
)

const (
	brokers    = 3
	partitions = 6
	members    = 3 // besides those that join for a while
	workers    = 6 // a pod
	lease      = 15 * time.Second
	wide       = 4 // the concurrency of the keys wide.*
	// ballast makes a second's records fill a small buffer. It compresses to little.
	ballast = 8 << 10
)

var settings = fmt.Sprintf(`
lease: %v
backoff: 200ms
max_backoff: 1s
drain_timeout: 2s
streams:
  ordered: {keys: ["ordered.*"]}
  wide: {keys: ["wide.*"], concurrency: %d}
`, lease, wide)

// anyGoroutine lets faults, which overlap, use helpers that call Fatal.
type anyGoroutine struct{ testing.TB }

func (t anyGoroutine) Fatal(args ...any) { t.Helper(); t.Error(args...); runtime.Goexit() }
func (t anyGoroutine) Fatalf(format string, args ...any) {
	t.Helper()
	t.Errorf(format, args...)
	runtime.Goexit()
}

// world is the cluster, the group and the history that they make.
type world struct {
	t     testing.TB
	seed  uint64
	group *rig.Group
	began time.Time
	// spilled is the most bytes that a sidecar was seen to hold in its spill.
	spilled int64

	mu      sync.Mutex
	history History
	pods    []*pod // every one so far
}

func (w *world) now() Time { return time.Since(w.began) }

func (w *world) note(change func(*History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.history)
}

func (w *world) allPods() []*pod {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.pods)
}

// pod is a sidecar, its workers, and the link through which peers reach it.
type pod struct {
	*rig.Sidecar
	name    string
	link    *linktest.Link
	workers []*worker
	// stopWorkers lets the workers finish their tasks and waits for them.
	stopWorkers func()
	// process and network are held by the fault in progress.
	process, network sync.Mutex
	// gone is set once the pod has left for good, and its ports may be anyone's.
	gone atomic.Bool
}

func (w *world) startPod(number int) *pod {
	p := &pod{name: fmt.Sprint("pod-", number), link: linktest.New(w.t)}
	port := fmt.Sprint("127.0.0.1:", kafkatest.FreePort(w.t))
	p.link.To(port)
	args := []string{"--name", p.name, "--peer-listen", port, "--peer-advertise", p.link.Address}
	if number%2 == 0 {
		args = append(args, "--buffer=1MiB", "--spill=2MiB", "--spill-dir", w.t.TempDir())
	}
	p.Sidecar = rig.Start(w.t, rig.Options{Settings: settings, Env: w.group.Env(), Args: args})
	client, err := control.New(control.Config{Socket: p.Socket})
	if err != nil {
		w.t.Fatal(err)
	}
	var running sync.WaitGroup
	stop := make(chan struct{})
	for i := range workers {
		one := &worker{world: w, pod: p.name, client: client, random: rand.New(rand.NewPCG(w.seed, uint64(100*number+i)))}
		p.workers = append(p.workers, one)
		running.Go(func() { one.work(w.t.Context(), stop) })
	}
	p.stopWorkers = sync.OnceFunc(func() { close(stop); running.Wait(); client.Close() })
	w.t.Cleanup(p.stopWorkers)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pods = append(w.pods, p)
	return p
}

var (
	ownedSeries = regexp.MustCompile(`(?m)^keyfan_partition_committed_offset\{.*partition="(\d+)"`)
	spillSeries = regexp.MustCompile(`(?m)^keyfan_spill_bytes (.+)`)
)

// scrape returns the pod's metrics, or nothing if it is down.
func (p *pod) scrape() []byte {
	if p.gone.Load() {
		return nil
	}
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + p.Admin + "/metrics")
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return body
}

// watchSpills keeps w.spilled until ctx ends.
func (w *world) watchSpills(ctx context.Context) {
	for sleep(ctx, 500*time.Millisecond) {
		for _, p := range w.allPods() {
			if match := spillSeries.FindSubmatch(p.scrape()); match != nil {
				size, _ := strconv.ParseFloat(string(match[1]), 64)
				w.spilled = max(w.spilled, int64(size))
			}
		}
	}
}

// orphans lists the partitions that no pod but the victim says it owns. Asked
// just after the victim was struck, that covers all that the victim had.
func (w *world) orphans(victim *pod) (orphans []int32) {
	var owned sync.Map
	var asking sync.WaitGroup
	for _, p := range w.allPods() {
		if p == victim {
			continue
		}
		asking.Go(func() {
			for _, match := range ownedSeries.FindAllSubmatch(p.scrape(), -1) {
				owned.Store(string(match[1]), true)
			}
		})
	}
	asking.Wait()
	for partition := range partitions {
		if _, ok := owned.Load(strconv.Itoa(partition)); !ok {
			orphans = append(orphans, int32(partition))
		}
	}
	return orphans
}

// produce writes 150 records a second until ctx ends: two thirds over 48 ordered
// keys, and a sixth each over 2 wide keys and 12 keys of another group.
func (w *world) produce(ctx context.Context, client *kgo.Client) {
	random := rand.New(rand.NewPCG(w.seed, 1<<32))
	headers := []kgo.RecordHeader{{Key: "ballast", Value: bytes.Repeat([]byte("x"), ballast)}}
	var pending sync.WaitGroup
	defer pending.Wait()
	for n := 0; sleep(ctx, time.Duration(n)*time.Second/150-w.now()); n++ {
		prefix, keys, concurrency := "ordered", 48, 1
		switch random.IntN(6) {
		case 0:
			prefix, keys, concurrency = "wide", 2, wide
		case 1:
			prefix, keys, concurrency = "other", 12, 0
		}
		key := random.IntN(keys)
		pending.Add(1)
		record := w.group.Record(int32(key%partitions), fmt.Sprint(prefix, ".", key), strconv.Itoa(n))
		record.Headers = headers
		client.Produce(w.t.Context(), record, func(r *kgo.Record, err error) {
			defer pending.Done()
			if err != nil {
				w.t.Errorf("produce: %v", err)
				return
			}
			w.note(func(h *History) {
				h.Records = append(h.Records, Record{Place{r.Partition, r.Offset}, string(r.Key), string(r.Value), concurrency})
			})
		})
	}
}

// watchStalls asks Kafka for the group's state until ctx ends.
func (w *world) watchStalls(ctx context.Context, admin *kadm.Client) {
	var stall Span
	for live := true; live; {
		live = sleep(ctx, 200*time.Millisecond)
		asking, cancel := context.WithTimeout(ctx, time.Second)
		asked := w.now()
		groups, err := admin.DescribeGroups(asking, w.group.Name)
		cancel()
		if err == nil && groups[w.group.Name].State == "CompletingRebalance" {
			stall = Span{cmp.Or(stall.From, asked), w.now()}
			continue
		}
		if stall.To-stall.From > time.Second {
			w.note(func(h *History) { h.Stalls = append(h.Stalls, stall) })
		}
		stall = Span{}
	}
}
