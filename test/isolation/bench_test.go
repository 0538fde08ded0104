//go:build kafka && linux

package isolation

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/procstat"
	"github.com/keyfan/keyfan/test/rig"
)

var full = scale{
	buffer: 16 * mib, backlog: 1024 * mib, valueBytes: 4 * kib,
	idleKeys: 1_000_000, failingKeys: 10_000, busyKeys: 50_000, interleaved: 10_000, maxReads: 2.2,
}

// What a sidecar may take beside its buffer, and how much slower a live key may
// be beside a jam than on an idle topic.
const (
	maxOverhead     = 64 * mib
	maxLatencyRatio = 2.0
)

func BenchmarkStuckKey(b *testing.B) {
	for b.Loop() {
		j := stuckKey(b, full)
		measure(b, j)
		wantReads(b, j, full)
	}
}

func BenchmarkIdleStream(b *testing.B) {
	for b.Loop() {
		j := idleStream(b, full)
		measure(b, j)
		wantReads(b, j, full)
	}
}

func BenchmarkFailingKeys(b *testing.B) {
	for b.Loop() {
		measure(b, failingKeys(b, full))
	}
}

func BenchmarkInterleaved(b *testing.B) {
	for b.Loop() {
		measure(b, interleaved(b, full))
	}
}

// Keys that take equal turns move through the log at speeds as unequal as their
// shares of it, so one read cannot serve them all.
func BenchmarkSkewedKeys(b *testing.B) {
	for b.Loop() {
		w := newWorkload(b)
		keys := rand.NewZipf(rand.New(rand.NewPCG(7, 8)), 1.1, 1, 99)
		for range 64 * kib {
			w.write(numbered("key-", int(keys.Uint64())), 4*kib)
		}
		w.flush()
		s := w.StartWith(full.options(""))
		open := s.Take(100, rig.Pull{})
		w.got(open...)
		measure(b, jam{workload: w, sidecar: s, unblock: func() { s.Ack(open...) }})
	}
}

func BenchmarkRestartStuckKey(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(100*restartStuckKey(b, full), "gauge-error-%")
	}
}

func BenchmarkRestartBusyKeys(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(100*restartBusyKeys(b, full), "gauge-error-%")
	}
}

func BenchmarkExpansion(b *testing.B) {
	for b.Loop() {
		reportMemory(b, expansion(b, full, 64))
	}
}

// measure times the live key beside the jam, and then drains the jam.
func measure(b *testing.B, j jam) {
	idle := jam{workload: newWorkload(b)}
	idle.sidecar = idle.StartWith(full.options(""))
	idle.passLive()
	// The samples alternate, so that other load on the machine bears on both alike.
	const samples = 500
	var jammed, calm []time.Duration
	for range samples {
		jammed, calm = append(jammed, j.latency()), append(calm, idle.latency())
	}
	idle.sidecar.Stop()
	slices.Sort(jammed)
	slices.Sort(calm)
	for name, i := range map[string]int{"p50": samples / 2, "p99": samples * 99 / 100} {
		b.ReportMetric(jammed[i].Seconds()*1000, name+"-ms")
		b.ReportMetric(calm[i].Seconds()*1000, name+"-idle-ms")
	}
	ratio := float64(jammed[samples/2]) / float64(calm[samples/2])
	b.ReportMetric(ratio, "latency-ratio")
	if ratio > maxLatencyRatio {
		b.Errorf("the median latency is %v, and %v on an idle topic", jammed[samples/2], calm[samples/2])
	}

	start := time.Now()
	j.drain()
	b.ReportMetric(time.Since(start).Seconds(), "drain-s")
	b.ReportMetric(j.reads(j.sidecar), "reads")
	reportMemory(b, j.sidecar)
}

// latency is the time from a produce to the end of a pull that was waiting.
func (j jam) latency() time.Duration {
	var (
		reply rig.Reply
		err   error
	)
	pulled := make(chan time.Time)
	go func() {
		p := j.live
		p.Wait = "30s"
		reply, err = j.sidecar.TryPull(j.t.Context(), p)
		pulled <- time.Now()
	}()
	time.Sleep(5 * time.Millisecond)
	start := time.Now()
	j.write(liveKey, 100)
	end := <-pulled
	if err != nil || len(reply.Tasks) != 1 || reply.Tasks[0].Key != liveKey {
		j.t.Fatalf("got %v, %v; want the live key's task", reply.Tasks, err)
	}
	j.got(reply.Tasks...)
	j.sidecar.Ack(reply.Tasks...)
	return end.Sub(start)
}

// reportMemory reports the highest resident memory since the sidecar started.
func reportMemory(b *testing.B, s *rig.Sidecar) {
	peak, err := procstat.PeakMiB(s.PID())
	check(b, err)
	b.ReportMetric(peak, "peak-MiB")
	if int(peak*kib*kib) > full.buffer+maxOverhead {
		b.Errorf("resident memory reached %.0f MiB", peak)
	}
}
