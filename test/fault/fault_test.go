//go:build kafka

package fault

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/kafkatest"
	"github.com/keyfan/keyfan/internal/linktest"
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

// injector starts a fault every second or few, without waiting for the last to
// heal, unless both need the same target.
type injector struct {
	*world
	members []*pod
	// broker keeps two of the three brokers up.
	broker  sync.Mutex
	healing sync.WaitGroup
}

func (in *injector) run(count int) {
	defer in.healing.Wait()
	random := rand.New(rand.NewPCG(in.seed, 1<<33))
	between := func(low, high time.Duration) time.Duration {
		return low + time.Duration(random.Int64N(int64(high-low)))
	}
	round := slices.Clone(kinds)
	for n := 0; n < count && !in.t.Failed(); n++ {
		if n%len(round) == 0 {
			random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		}
		time.Sleep(between(s/2, 4*s))
		p := in.members[random.IntN(members)]
		switch kind := round[n%len(round)]; kind {
		case KillSidecar:
			in.kill(p, between(0, 2*s))
		case Pause:
			in.stop(kind, p, between(s/5, 3*s/2))
		case Freeze:
			in.stop(kind, p, between(rig.SessionTimeout+s, rig.SessionTimeout+4*s))
		case Terminate:
			in.inject(kind, p.name, &p.process, func(*Fault) { p.Restart() })
		case Join:
			in.join(members+n, between(3*s, 8*s))
		case KillBroker:
			in.killBroker(random.IntN(brokers), between(0, 4*s))
		case CutLink:
			length := between(s, 5*s)
			if n/len(round)%4 == 3 {
				length += lease
			}
			in.cut(p, []linktest.State{linktest.Cut, linktest.Frozen, linktest.Deaf}[random.IntN(3)], length)
		case KillWorker:
			victim := p.workers[random.IntN(workers)]
			in.inject(kind, p.name, new(sync.Mutex), func(*Fault) { victim.doomed.Store(true) })
		}
	}
}

// inject waits for the target, then runs a fault and its cure in the background.
func (in *injector) inject(kind Kind, name string, target *sync.Mutex, do func(*Fault)) {
	target.Lock()
	in.healing.Go(func() {
		defer target.Unlock()
		f := Fault{Kind: kind, Target: name, From: in.now()}
		do(&f)
		f.To = in.now()
		in.note(func(h *History) { h.Faults = append(h.Faults, f) })
	})
}

func (in *injector) kill(p *pod, down time.Duration) {
	in.inject(KillSidecar, p.name, &p.process, func(f *Fault) {
		if !p.Running() {
			in.t.Errorf("%s had exited by itself", p.name)
		}
		p.Kill()
		f.From = in.now()
		f.Crashed = in.orphans(p)
		time.Sleep(f.From + down - in.now())
		p.Restart()
	})
}

func (in *injector) stop(kind Kind, p *pod, length time.Duration) {
	in.inject(kind, p.name, &p.process, func(f *Fault) {
		p.Signal(syscall.SIGSTOP)
		time.Sleep(20 * time.Millisecond) // A signal takes a moment to stop every thread.
		if f.From = in.now(); kind == Freeze {
			f.Crashed = in.orphans(p)
		}
		time.Sleep(f.From + length - in.now())
		p.Signal(syscall.SIGCONT)
	})
}

func (in *injector) join(number int, stay time.Duration) {
	in.inject(Join, fmt.Sprint("pod-", number), new(sync.Mutex), func(*Fault) {
		p := in.startPod(number)
		time.Sleep(stay)
		p.Run("drain", "--wait").OK()
		p.stopWorkers()
		p.gone.Store(true)
		p.Stop()
	})
}

func (in *injector) killBroker(broker int, down time.Duration) {
	in.inject(KillBroker, fmt.Sprint("broker ", broker), &in.broker, func(*Fault) {
		in.group.Kafka.Kill(broker)
		time.Sleep(down)
		in.group.Kafka.Restart(in.t, broker)
		// Losing another broker before this one has caught up would be two faults.
		admin := in.group.Kafka.Admin(in.t)
		defer admin.Close()
		rig.Eventually(in.t, "every replica to be in sync", func() bool {
			topics, err := admin.ListTopicsWithInternal(in.t.Context())
			inSync := err == nil
			for _, topic := range topics {
				for _, partition := range topic.Partitions {
					inSync = inSync && len(partition.ISR) == brokers
				}
			}
			return inSync
		})
	})
}

// cut breaks the links of all peers to one member.
func (in *injector) cut(p *pod, state linktest.State, length time.Duration) {
	in.inject(CutLink, p.name, &p.network, func(*Fault) {
		p.link.Set(state)
		time.Sleep(length)
		p.link.Set(linktest.Up)
	})
}
