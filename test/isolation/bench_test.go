//go:build kafka && linux

package isolation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/procstat"
	"github.com/keyfan/keyfan/test/rig"
)

var full = scale{
	buffer: 16 * mib, backlog: 1024 * mib, valueBytes: 4 * kib,
	idleKeys: 1_000_000, failingKeys: 10_000, busyKeys: 50_000, interleaved: 10_000, skewed: 64 * kib, maxReads: 2.2,
}

// sized chooses a benchmark's size. With -short it only shows that the benchmark works.
func sized[T any](short, long T) T {
	if testing.Short() {
		return short
	}
	return long
}

// What a sidecar may take beside its buffer, and how much slower a live key may
// be beside a jam than on an idle topic.
const (
	maxOverhead     = 64 * mib
	maxLatencyRatio = 2.0
)

func BenchmarkStuckKey(b *testing.B)    { eachSpill(b, stuckKey, sized(small, full).maxReads) }
func BenchmarkIdleStream(b *testing.B)  { eachSpill(b, idleStream, sized(small, full).maxReads) }
func BenchmarkInterleaved(b *testing.B) { eachSpill(b, interleaved, sized(small, full).maxReads) }

// In these two, one catch-up read serves few keys. Their bounds are the worst
// that was measured before there was a spill.
func BenchmarkSkewedKeys(b *testing.B)  { eachSpill(b, skewedKeys, 20) }
func BenchmarkFailingKeys(b *testing.B) { eachSpill(b, failingKeys, 42) }

// eachSpill measures one backlog with the default spill, with none, and with one
// of a tenth of its size. maxReads holds for the last two.
func eachSpill(b *testing.B, s scenario, maxReads float64) {
	sc := sized(small, full)
	backlog := s.backlog(b, sc)
	for _, v := range []struct {
		name, spill string
		maxReads    float64
	}{
		{"default", "", readOnce},
		{"off", "off", maxReads},
		{"tenth", fmt.Sprint(max(backlog.logBytes.Load()/10, mib)), maxReads},
	} {
		b.Run(v.name, func(b *testing.B) {
			for b.Loop() {
				j := s.block(backlog.again(b), sc.withSpill(v.spill))
				measure(b, j, sc)
				wantReads(b, j, v.maxReads)
				j.sidecar.Stop()
			}
		})
	}
}

func BenchmarkRestartStuckKey(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(100*restartStuckKey(b, sized(small, full)), "gauge-error-%")
	}
}

func BenchmarkRestartBusyKeys(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(100*restartBusyKeys(b, sized(small, full)), "gauge-error-%")
	}
}

func BenchmarkExpansion(b *testing.B) {
	for b.Loop() {
		reportMemory(b, full.buffer, peakMiB(b, expansion(b, full, sized(2, 64))))
	}
}

// measure times the live key beside the jam, and then drains the jam.
func measure(b *testing.B, j jam, sc scale) {
	idle := jam{workload: newWorkload(b)}
	idle.sidecar = idle.start(sc, "")
	idle.passLive()
	// The samples alternate, so that other load on the machine bears on both alike.
	samples := sized(50, 500)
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
	reportMemory(b, sc.buffer, peakMiB(b, j.sidecar))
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
	j.write(j.liveKey, 100)
	end := <-pulled
	if err != nil || len(reply.Tasks) != 1 || reply.Tasks[0].Key != j.liveKey {
		j.t.Fatalf("got %v, %v; want the live key's task", reply.Tasks, err)
	}
	j.got(reply.Tasks...)
	j.sidecar.Ack(reply.Tasks...)
	return end.Sub(start)
}

// peakMiB is the highest resident memory since the sidecar started.
func peakMiB(b *testing.B, s *rig.Sidecar) float64 {
	peak, err := procstat.PeakMiB(s.PID())
	check(b, err)
	return peak
}

func reportMemory(b *testing.B, buffer int, peakMiB float64) {
	b.ReportMetric(peakMiB, "peak-MiB")
	if int(peakMiB*mib) > buffer+maxOverhead {
		b.Errorf("resident memory reached %.0f MiB", peakMiB)
	}
}
