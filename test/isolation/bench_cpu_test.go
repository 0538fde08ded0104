//go:build kafka && linux

package isolation

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/keyfan/keyfan/test/rig"
)

// maxSpillCost is the CPU of a task that went through the spill, over that of one that did not.
const maxSpillCost = 1.5

// BenchmarkSpillCPU has a worker finish the same tasks of 100 keys in two ways,
// 100 to a pull. In one it keeps up with the scan. In the other it first waits
// for the log's last record, so that the scan has to spill all before it.
func BenchmarkSpillCPU(b *testing.B) {
	for _, c := range []struct{ valueBytes, tasks int }{{200, 800_000}, {8000, 50_000}} {
		b.Run(fmt.Sprint(c.valueBytes, "B"), func(b *testing.B) {
			backlog := newWorkload(b)
			for i := range c.tasks / sized(5, 1) {
				backlog.write(numbered("key-", i%100), c.valueBytes)
			}
			backlog.write("last", c.valueBytes)
			backlog.flush()
			for b.Loop() {
				// The runs alternate, so that other load on the machine bears on both alike.
				var kept, spilled, ratios []float64
				for i := range sized(1, 5) {
					inMemory, _ := cpuPerTask(backlog.again(b), false)
					mixed, share := cpuPerTask(backlog.again(b), true)
					kept, spilled = append(kept, inMemory), append(spilled, inMemory+(mixed-inMemory)/share)
					ratios = append(ratios, spilled[i]/kept[i])
				}
				b.ReportMetric(median(kept), "memory-µs/task")
				b.ReportMetric(median(spilled), "spilled-µs/task")
				b.ReportMetric(median(ratios), "cpu-ratio")
				if median(ratios) > maxSpillCost {
					b.Errorf("a spilled task costs %.2f times one in memory: %.1f µs and %.1f µs", ratios, spilled, kept)
				}
			}
		})
	}
}

// cpuPerTask returns a sidecar's CPU in microseconds for each task of w, and the
// share of their bytes that was in the spill.
func cpuPerTask(w *workload, spill bool) (micros, share float64) {
	sc, tasks := scale{buffer: sized(16, 64) * mib}, w.left()
	if !spill {
		sc.spill = "off"
	}
	warmPages(w.t, w.logBytes.Load()*3/2)
	s := w.StartWith(sc.options(""))
	defer s.Stop()
	if spill {
		w.finish(s, 1, rig.Pull{Key: "last"})
		self := s.Self()
		if share = float64(self.SpillBytes) / float64(self.SpillBytes+self.BufferBytes); share < 0.5 {
			w.t.Fatalf("%d bytes are in the spill, and %d in memory", self.SpillBytes, self.BufferBytes)
		}
	}
	w.finish(s, w.left(), rig.Pull{})
	micros = 1e6 * s.Metric("process_cpu_seconds_total") / float64(tasks)
	if reads := w.reads(s); reads > readOnce {
		w.t.Fatalf("with --spill=%q the log was read %.2f times, so the runs cannot be compared", sc.spill, reads)
	}
	return micros, share
}

// warmPages has the kernel use and free so many bytes. Some hypervisors take a guest's
// free pages away within seconds, and the process that next touches one pays to get it back.
func warmPages(t testing.TB, bytes int64) {
	file, err := os.CreateTemp(t.TempDir(), "")
	check(t, err)
	defer file.Close()
	check(t, os.Remove(file.Name()))
	for chunk := make([]byte, mib); bytes > 0; bytes -= mib {
		_, err := file.Write(chunk)
		check(t, err)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
