//go:build kafka

package isolation

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// scale is the size at which the scenarios run.
type scale struct {
	buffer      int
	backlog     int // bytes behind one open task
	valueBytes  int // of each task of that backlog
	idleKeys    int // in a stream without workers
	failingKeys int
	busyKeys    int
	interleaved int
	skewed      int    // tasks of 100 unequal keys
	spill       string // the value of --spill; empty for the default
	// maxReads bounds how many times over the log is read without a spill: once to
	// scan it, once to catch up, and more for the batches that a read begins or
	// ends in. Those weigh more where the buffer is small.
	maxReads float64
}

var small = scale{
	buffer: 1 * mib, backlog: 10 * mib, valueBytes: 30 * kib,
	idleKeys: 10_000, failingKeys: 400, busyKeys: 2500, interleaved: 600, skewed: 1500, maxReads: 3,
}

// readOnce bounds how many times over the log is read where the backlog fits in the spill.
const readOnce = 1.1

func (sc scale) withSpill(size string) scale {
	sc.spill = size
	return sc
}

// options keep tasks open for as long as a scenario likes.
func (sc scale) options(settings string) rig.Options {
	return rig.Options{
		Settings: settings, Env: []string{"KEYFAN_SPILL=" + sc.spill},
		Args: []string{fmt.Sprint("--buffer=", sc.buffer), "--lease=1h", "--drain-timeout=100ms"},
	}
}

// start starts a sidecar that leaves out the healthy keys of earlier groups.
func (w *workload) start(sc scale, settings string) *rig.Sidecar {
	w.t.Helper()
	options := sc.options(settings)
	options.Binary = kafkatest.BulkBinary(w.t)
	for _, key := range w.foreign {
		options.Args = append(options.Args, "--exclude="+key)
	}
	return w.StartWith(options)
}

// A scenario writes a backlog, and then blocks it.
type scenario struct {
	write func(*workload, scale)
	block func(*workload, scale) jam
}

func (s scenario) backlog(t testing.TB, sc scale) *workload {
	w := newWorkload(t)
	s.write(w, sc)
	w.flush()
	return w
}

func (s scenario) jam(t testing.TB, sc scale) jam { return s.block(s.backlog(t, sc), sc) }

// jam is a sidecar that has got past far more blocked work than its buffer holds.
type jam struct {
	*workload
	sidecar *rig.Sidecar
	live    rig.Pull // what the healthy worker asks for
	open    int      // tasks that a worker holds until unblock
	unblock func()
}

// passLive requires that a new task of the live key is the next to be delivered.
func (j jam) passLive() {
	j.t.Helper()
	j.write(j.liveKey, 100)
	j.flush()
	task := j.sidecar.Next(j.live)
	if task.Key != j.liveKey {
		j.t.Fatalf("got %v, want the live key's task", task)
	}
	j.got(task)
	j.sidecar.Ack(task)
}

// drain unblocks the work, and requires that it arrives whole and in order.
func (j jam) drain() {
	j.t.Helper()
	j.unblock()
	j.finishAll(j.sidecar)
}

// stuckKey is one key with a backlog behind a task that stays open.
var stuckKey = scenario{
	write: func(w *workload, sc scale) {
		for range sc.backlog / sc.valueBytes {
			w.write("stuck", sc.valueBytes)
		}
	},
	block: func(w *workload, sc scale) jam { return holdOpen(w, w.start(sc, ""), 1) },
}

// skewedKeys is keys with very unequal shares of the log, and a task of each
// open. As they take equal turns, they move through the log at unequal speeds.
var skewedKeys = scenario{
	write: func(w *workload, sc scale) {
		keys := rand.NewZipf(rand.New(rand.NewPCG(7, 8)), 1.1, 1, 99)
		for range sc.skewed {
			w.write(numbered("key-", int(keys.Uint64())), 4*kib)
		}
	},
	block: func(w *workload, sc scale) jam { return holdOpen(w, w.start(sc, ""), len(w.written)) },
}

func holdOpen(w *workload, s *rig.Sidecar, tasks int) jam {
	open := s.Take(tasks, rig.Pull{})
	w.got(open...)
	j := jam{workload: w, sidecar: s, open: tasks, unblock: func() { s.Ack(open...) }}
	j.passLive()
	return j
}

// idleStream is a stream of distinct keys whose workers are down.
var idleStream = scenario{
	write: func(w *workload, sc scale) {
		for i := range sc.idleKeys {
			w.write(numbered("entity-", i), 200)
		}
	},
	block: func(w *workload, sc scale) jam {
		s := w.start(sc, "streams:\n  entities: {keys: [\"entity-*\"]}\n  rest: {keys: [\"*\"]}\n")
		j := jam{workload: w, sidecar: s, live: rig.Pull{Stream: "rest"}, unblock: func() {}}
		j.passLive()
		return j
	},
}

// failingKeys is many keys in backoff, each with more tasks behind the failed
// one, in the same stream as the live key.
var failingKeys = scenario{
	write: func(w *workload, sc scale) {
		const tasksEach, size = 8, 1 * kib
		for i := range sc.failingKeys * tasksEach {
			w.write(numbered("failing-", i%sc.failingKeys), size)
		}
	},
	block: func(w *workload, sc scale) jam {
		s := w.start(sc, "")
		for failed := 0; failed < sc.failingKeys; failed += 100 {
			s.Nack(rig.Fields{"reason": "the database is down", "delay": "1h"}, s.Take(100, rig.Pull{})...)
		}
		j := jam{workload: w, sidecar: s, unblock: func() {
			// Like backoffs with jitter, these end in no particular order.
			for _, i := range rand.New(rand.NewPCG(3, 4)).Perm(sc.failingKeys) {
				check(w.t, s.Call("POST", "/v1/tasks/retry", rig.Fields{"key": numbered("failing-", i)}, nil))
			}
		}}
		j.passLive()
		s.WaitMetric(float64(sc.failingKeys), "keyfan_retrying_tasks")
		return j
	},
}

// interleaved finishes quick tasks that alternate with cleanups, the first of which stays open.
var interleaved = scenario{
	write: func(w *workload, sc scale) {
		for range sc.interleaved {
			w.write("cleanup", 2*kib)
			w.write("quick", 2*kib)
		}
	},
	block: func(w *workload, sc scale) jam {
		s := w.start(sc, "")
		open := s.Next(rig.Pull{Key: "cleanup"})
		w.got(open)
		w.finish(s, sc.interleaved, rig.Pull{})
		if got := w.finished["quick"]; got != sc.interleaved {
			w.t.Fatalf("%d of %d quick tasks finished", got, sc.interleaved)
		}
		return jam{workload: w, sidecar: s, open: 1, unblock: func() { s.Ack(open) }}
	},
}

// restart stops and starts a sidecar, and requires that its backlog gauge stays
// within a tenth of the truth. It returns the worst error that it saw.
func restart(w *workload, s *rig.Sidecar, open int) (worst float64) {
	w.t.Helper()
	truth := float64(w.left() + open)
	sample := func(when string) {
		w.t.Helper()
		gauge := s.Metric("keyfan_backlog_tasks")
		if worst = max(worst, math.Abs(gauge-truth)/truth); worst > 0.1 {
			w.t.Fatalf("%s the restart the backlog gauge is %v, and the backlog %v", when, gauge, truth)
		}
	}
	sample("before")
	s.Restart()
	rig.Eventually(w.t, "the sidecar to learn where the log ends", func() bool {
		owned := s.Self().Partitions
		return len(owned) == 1 && owned[0].End == w.end()
	})
	for range 10 {
		sample("after")
		time.Sleep(50 * time.Millisecond)
	}
	return worst
}

// restartStuckKey restarts once while the key is stuck, and once halfway through its backlog.
func restartStuckKey(t testing.TB, sc scale) (gaugeError float64) {
	j := stuckKey.jam(t, sc)
	gaugeError = restart(j.workload, j.sidecar, 1)
	j.passLive()
	j.unblock()
	j.finish(j.sidecar, j.left()/2, rig.Pull{})
	gaugeError = max(gaugeError, restart(j.workload, j.sidecar, 0))
	j.passLiveAmongOthers()
	j.finishAll(j.sidecar)
	return gaugeError
}

// passLiveAmongOthers requires that a new task of the live key is delivered
// while other keys' tasks are ready too.
func (j jam) passLiveAmongOthers() {
	j.t.Helper()
	j.write(j.liveKey, 100)
	j.flush()
	j.finish(j.sidecar, 1, rig.Pull{Key: j.liveKey})
}

// restartBusyKeys restarts halfway through the tasks of many keys, which
// workers finish out of order, and with some still running.
func restartBusyKeys(t testing.TB, sc scale) (gaugeError float64) {
	const tasksEach, slots = 4, 100
	w := newWorkload(t)
	random := rand.New(rand.NewPCG(5, 6))
	for _, i := range random.Perm(sc.busyKeys * tasksEach) {
		w.write(numbered("busy-", i%sc.busyKeys), 200)
	}
	w.flush()
	s := w.start(sc, "")
	var running []rig.Task
	for half := w.left() / 2; half > 0; half -= slots / 2 {
		tasks := s.Take(slots-len(running), rig.Pull{})
		w.got(tasks...)
		running = append(running, tasks...)
		random.Shuffle(slots, func(a, b int) { running[a], running[b] = running[b], running[a] })
		s.Ack(running[slots/2:]...)
		running = running[:slots/2]
	}
	gaugeError = restart(w, s, len(running))
	s.Ack(running...)
	w.finishAll(s)
	return gaugeError
}
