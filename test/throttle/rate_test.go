//go:build kafka

package throttle

import (
	"fmt"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// await polls slowly, because many tests wait at once, and for long.
func await(t testing.TB, s *rig.Sidecar, what string, done func(status.Member, status.Broker) bool) status.Member {
	t.Helper()
	for deadline := time.Now().Add(2 * kafkatest.Patience); ; time.Sleep(250 * time.Millisecond) {
		self := s.Self()
		if len(self.Brokers) > 0 && done(self, self.Brokers[0]) {
			return self
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: scanned %d bytes, %+v", what, self.ScanBytes, self.Brokers)
		}
	}
}

func awaitRate(t testing.TB, s *rig.Sidecar, quota float64) {
	t.Helper()
	await(t, s, fmt.Sprintf("a rate near %.0f", quota), func(_ status.Member, b status.Broker) bool {
		return b.Rate > 0.6*quota && b.Rate < 1.3*quota
	})
}

func awaitMore(t testing.TB, s *rig.Sidecar, bytes int64) {
	t.Helper()
	from := s.Self().ScanBytes
	await(t, s, fmt.Sprintf("%d more bytes", bytes), func(m status.Member, _ status.Broker) bool { return m.ScanBytes >= from+bytes })
}

func TestQuotaIsLearnedAndExported(t *testing.T) {
	t.Parallel()
	const quota = 200 * kB
	n := newTenant(t, 1)
	records := n.fill(load{key: "other", bytes: 5 * mB, taskEvery: 50})
	n.limit(consumerByteRate, quota)
	s := n.start("--keys", "task")
	rebalances := s.Self().Rebalances

	awaitRate(t, s, quota)
	if rate := s.Metric(fetchRate, `broker="0"`); rate < quota/2 || rate > 2*quota {
		t.Errorf("%s is %.0f under a quota of %d", fetchRate, rate, quota)
	}
	s.Finish(records/50, rig.Pull{})
	n.WaitCommit(0, int64(records))
	for _, name := range []string{throttledSeconds, pacedSeconds} {
		if s.Metric(name, `broker="0"`) <= 0 {
			t.Errorf("%s has not risen", name)
		}
	}
	requireCalm(t, s, rebalances)
}

func TestFetchRateHoldsWithoutAQuota(t *testing.T) {
	t.Parallel()
	const rate, bytes = 300 * kB, 3 * mB
	n := newTenant(t, 1)
	records := n.fill(load{key: "other", bytes: bytes})
	began := time.Now()
	s := n.start("--keys", "task", "--fetch-rate", "300kB/s")

	await(t, s, "the end of the topic", func(m status.Member, _ status.Broker) bool {
		if allowed := rate * (time.Since(began).Seconds() + 1); float64(m.ScanBytes) > allowed {
			t.Fatalf("%d bytes in %v at %d a second", m.ScanBytes, time.Since(began), rate)
		}
		return m.RecordsScanned == int64(records)
	})
	if kept, paced, throttled := s.Metric(fetchRate), s.Metric(pacedSeconds), s.Metric(throttledSeconds); kept != rate || paced == 0 || throttled != 0 {
		t.Errorf("rate %.0f, paced for %.1f s and throttled for %.1f s; want %d, some and none", kept, paced, throttled, rate)
	}
}

func TestRaisedQuotaIsFollowed(t *testing.T) {
	t.Parallel()
	n := newTenant(t, 1)
	n.fill(load{key: "other", bytes: 15 * mB})
	n.limit(consumerByteRate, 100*kB)
	s := n.start("--keys", "task")
	rebalances := s.Self().Rebalances
	awaitRate(t, s, 100*kB)

	n.limit(consumerByteRate, 500*kB)
	from, raised := s.Self().ScanBytes, time.Now()
	await(t, s, "more than the old quota allows", func(m status.Member, b status.Broker) bool {
		return b.Rate > 200*kB && float64(m.ScanBytes-from) > 100*kB*(time.Since(raised).Seconds()+12)
	})
	t.Logf("followed in %v", time.Since(raised).Round(time.Second))
	requireCalm(t, s, rebalances)
}

func TestLoweredQuotaIsFollowed(t *testing.T) {
	t.Parallel()
	n := newTenant(t, 1)
	n.fill(load{key: "other", bytes: 16 * mB})
	n.limit(consumerByteRate, 400*kB)
	s := n.start("--keys", "task")
	rebalances := s.Self().Rebalances
	awaitRate(t, s, 400*kB)
	awaitMore(t, s, 400*kB)

	n.limit(consumerByteRate, 250*kB)
	lowered := time.Now()
	awaitRate(t, s, 250*kB)
	t.Logf("followed in %v", time.Since(lowered).Round(time.Second))
	awaitMore(t, s, 300*kB)
	requireCalm(t, s, rebalances)
}

func TestCatchupTakesAtMostHalfUnderAThrottle(t *testing.T) {
	t.Parallel()
	const quota = 400 * kB
	n := newTenant(t, 1)
	tasks := n.fill(load{key: "flood", bytes: 4 * mB})
	records := tasks + n.fill(load{key: "other", bytes: 30 * mB})
	n.limit(consumerByteRate, quota)
	s := n.start("--keys", "flood,rare", "--concurrency", "0", "--buffer", "1MiB", "--spill", "off")

	// A worker that waits for another key makes the scan park the flood.
	before := await(t, s, "the scan to pass the flood, paced", func(m status.Member, b status.Broker) bool {
		s.None(100*time.Millisecond, rig.Pull{Key: "rare"})
		return m.RecordsScanned > int64(tasks) && b.PacedSeconds > 1
	})
	requireOffsets(t, s.Finish(tasks, rig.Pull{}), 0)
	after := s.Self()

	catchup, scan := float64(after.CatchupBytes-before.CatchupBytes), float64(after.ScanBytes-before.ScanBytes)
	t.Logf("catch-up reads took %.0f bytes and the scan %.0f", catchup, scan)
	if catchup < 2*mB || after.RecordsScanned == int64(records) {
		t.Fatal("the two kinds of read did not compete throughout")
	}
	// Either kind may be a second ahead of the other when the flood ends.
	if catchup > 1.1*scan+quota {
		t.Errorf("catch-up reads took %.0f%%", 100*catchup/(catchup+scan))
	}
}

func TestEachPodHasItsOwnQuota(t *testing.T) {
	t.Parallel()
	n := newTenant(t, 2)
	limited := tenant{n.Group, n.id + "-web-0", t}
	limited.limit(consumerByteRate, 100*kB)
	n.id += "-{pod}"
	slow, free := n.start("--keys", "task", "--name", "web-0"), n.start("--keys", "task", "--name", "web-1")
	n.WaitSettled(2, slow, free)
	if id := slow.Self().ClientID; id != limited.id {
		t.Errorf("the client id is %q, want %q", id, limited.id)
	}

	n.fill(load{partition: 0, key: "other", bytes: 3 * mB})
	records := n.fill(load{partition: 1, key: "other", bytes: 3 * mB})
	await(t, slow, "a throttle", func(_ status.Member, b status.Broker) bool { return b.ThrottleSeconds > 0 })
	self := await(t, free, "the end of the partition", func(m status.Member, _ status.Broker) bool { return m.RecordsScanned == int64(records) })
	if b := self.Brokers[0]; b.ThrottleSeconds != 0 || b.Rate != 0 {
		t.Errorf("the pod without a quota was held back: %+v", b)
	}
}
