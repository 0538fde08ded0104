//go:build kafka && linux

package isolation

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/rig"
)

const (
	backlogPartitions = 6
	backlogValueBytes = 8000
)

// BenchmarkBacklog has 16 workers finish an ordinary backlog at default settings:
// 8 kB records over 2,000 keys of very unequal shares. Each size adds to the
// topic of the size before it.
func BenchmarkBacklog(b *testing.B) {
	backlog := newWorkloadOn(b, backlogPartitions)
	keys := rand.NewZipf(rand.New(rand.NewPCG(11, 12)), 1.1, 1, 1999)
	for _, megabytes := range []int{100, 900, 3000} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			for range megabytes*1e6/sized(30, 1)/backlogValueBytes - backlog.left() {
				key := int(keys.Uint64())
				backlog.writeTo(key%backlogPartitions, numbered("key-", key), backlogValueBytes)
			}
			backlog.flush()
			variant := func(name string, nackShare float64, midway func(*backlogRun)) {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						r := &backlogRun{b: b, crew: newCrew(backlog.again(b), nackShare), buffer: sized(4, 64) * mib}
						r.measure(midway)
					}
				})
			}
			variant("acks", 0, nil)
			variant("nacks", 0.01, nil)
			if megabytes == 900 {
				variant("restart", 0, (*backlogRun).restart)
				variant("grow", 0, (*backlogRun).growToFour)
			}
		})
	}
}

// backlogRun is one group's way through a backlog.
type backlogRun struct {
	*crew
	b        *testing.B
	buffer   int
	sidecars []*rig.Sidecar

	// Of the processes that have been stopped:
	fetched float64
	peakMiB float64
}

// measure finishes the backlog. If midway is set, it calls it after half the
// tasks, and allows it one more read of the log from the commits on.
func (r *backlogRun) measure(midway func(*backlogRun)) {
	began, maxReads := time.Now(), readOnce
	r.addMember()
	if midway != nil {
		r.run(r.left()/2, r.sidecars...)
		midway(r)
		left := r.uncommittedShare()
		r.b.ReportMetric(left, "left-midway")
		maxReads += left
	}
	r.run(r.left(), r.sidecars...)
	r.b.ReportMetric(time.Since(began).Seconds(), "drain-s")
	for partition, end := range r.ends {
		r.WaitCommit(int32(partition), end)
	}
	r.stopAll()

	reads := r.fetched / float64(r.logBytes.Load())
	r.b.ReportMetric(reads, "reads")
	r.b.ReportMetric(float64(r.repeats), "repeats")
	reportMemory(r.b, r.buffer, r.peakMiB)
	if reads > maxReads || r.repeats > 0 {
		r.b.Errorf("the log was read %.2f times, want %.2f at most; %d tasks were repeated", reads, maxReads, r.repeats)
	}
}

func (r *backlogRun) addMember() {
	r.sidecars = append(r.sidecars, r.Start(fmt.Sprint("--buffer=", r.buffer)))
}

func (r *backlogRun) stopAll() {
	for _, s := range r.sidecars {
		r.fetched += s.Metric("keyfan_fetch_bytes_total")
		r.peakMiB = max(r.peakMiB, peakMiB(r.b, s))
	}
	for _, s := range r.sidecars {
		s.Stop()
	}
	r.sidecars = nil
}

func (r *backlogRun) restart() {
	r.stopAll()
	r.addMember()
	r.WaitSettled(backlogPartitions, r.sidecars...)
}

func (r *backlogRun) growToFour() {
	for range 3 {
		r.addMember()
	}
	r.WaitSettled(backlogPartitions, r.sidecars...)
}

// uncommittedShare is the part of the log that lies at or above the commits.
func (r *backlogRun) uncommittedShare() float64 {
	var left, all int64
	for partition, end := range r.ends {
		left, all = left+end-r.Commit(int32(partition)), all+end
	}
	return float64(left) / float64(all)
}
