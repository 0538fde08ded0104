//go:build kafka

package fault

import (
	"context"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

var (
	faults = flag.Int("faults", len(kinds), "how many faults to inject")
	seed   = flag.Uint64("seed", 1, "chooses the faults, their targets and lengths, and the records")
	keep   = flag.String("keep", "", "a folder in which to leave the history and the sidecars' logs")
)

// Each round of faults has these, in a random order.
var kinds = []Kind{KillSidecar, Pause, Freeze, Terminate, Join, KillBroker, CutLink, KillWorker}

func TestPromisesHoldUnderFaults(t *testing.T) {
	kafkatest.Binary(t)
	cluster := kafkatest.Start(t, kafkatest.Options{Brokers: brokers})
	w := &world{t: anyGoroutine{t}, seed: *seed, history: History{Lease: lease, SessionTimeout: rig.SessionTimeout}}
	w.group = rig.On(w.t, cluster, partitions)
	w.began = time.Now()
	for i := range members {
		w.startPod(i)
	}
	pods := w.allPods()
	w.group.WaitSettled(partitions, pods[0].Sidecar, pods[1].Sidecar, pods[2].Sidecar)

	producing, stopProducing := context.WithCancel(t.Context())
	var producer sync.WaitGroup
	client := cluster.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(250*time.Millisecond))
	producer.Go(func() { w.produce(producing, client) })
	admin := cluster.Admin(t)
	producer.Go(func() { w.watchStalls(producing, admin) })
	producer.Go(func() { w.watchSpills(producing) })
	injector := injector{world: w, members: pods}
	injector.run(*faults)
	stopProducing()
	producer.Wait()

	if !t.Failed() && !w.waitForCommits() {
		t.Errorf("the commits never reached the end: %+v\n%s", pods[0].Status(), pods[0].Run("task", "list").Stdout)
	}
	for _, p := range w.allPods() {
		p.stopWorkers()
	}
	w.judge()
}

// waitForCommits gives up once no worker has finished anything for a long time.
func (w *world) waitForCommits() bool {
	ends := map[int32]int64{}
	for _, record := range w.history.Records {
		ends[record.Partition] = max(ends[record.Partition], record.Offset+1)
	}
	for progress := w.now(); w.now() < progress+kafkatest.Patience; time.Sleep(200 * time.Millisecond) {
		commits := w.group.Kafka.Committed(w.t, w.group.Name, w.group.Topic)
		maps.DeleteFunc(ends, func(partition int32, end int64) bool { return commits[partition].At == end })
		if len(ends) == 0 {
			return true
		}
		w.note(func(h *History) {
			if n := len(h.Runs); n > 0 {
				progress = max(progress, h.Runs[n-1].Answered)
			}
		})
	}
	return false
}

func (w *world) judge() {
	h := w.history
	slices.SortFunc(h.Faults, func(a, b Fault) int { return int(a.From - b.From) })
	report := Check(h)
	for _, v := range report.Violations[:min(20, len(report.Violations))] {
		w.t.Errorf("%s: %s", v.Breach, v.Detail)
	}
	counts := maps.Clone(report.Allowed)
	for _, v := range report.Violations {
		counts["VIOLATION: "+string(v.Breach)]++
	}
	counts["stalled rebalances"] = len(h.Stalls)
	counts["KiB in the fullest spill"] = int(w.spilled >> 10)
	for _, f := range h.Faults {
		counts["fault: "+string(f.Kind)]++
		if w.t.Failed() {
			w.t.Logf("%+v", f)
		}
	}
	w.t.Logf("seed %d: %d faults in %v, %d records, %d tasks, %d deliveries, %d violations",
		w.seed, len(h.Faults), w.now().Round(time.Second), len(h.Records), report.Tasks, len(h.Runs), len(report.Violations))
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		w.t.Logf("%7d  %s", counts[what], what)
	}
	if report.Tasks == 0 || len(h.Faults) != *faults {
		w.t.Error("the run did less than it was asked to")
	}
	if *keep != "" {
		history, err := json.Marshal(map[string]any{"began": w.began, "history": h})
		w.save("history.json", history, err)
		for _, p := range w.allPods() {
			w.save(p.name+".log", []byte(p.Log()), nil)
		}
	}
}

func (w *world) save(name string, data []byte, err error) {
	if err == nil {
		err = os.WriteFile(filepath.Join(*keep, name), data, 0o600)
	}
	if err != nil {
		w.t.Error(err)
	}
}
