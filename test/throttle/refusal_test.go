//go:build kafka

package throttle

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestReadingResumesAfterAQuarantine(t *testing.T) {
	t.Parallel()
	n := newTenant(t, 1)
	s := n.start("--concurrency", "0")
	early := n.fill(load{key: "task", bytes: 5 * kB})
	s.Finish(early, rig.Pull{})
	rebalances := s.Self().Rebalances
	journal := kafkatest.Name("journal")
	quota := func(args ...string) rig.Result {
		return n.Run(append(append([]string{"quota"}, args...), "--journal", journal, "--json")...)
	}

	var quarantine struct{ Override struct{ ID int } }
	quota("quarantine", "--user", "ANONYMOUS", "--client-id", n.id, "--for", "1h", "--reason", "noisy").JSON(&quarantine)
	n.awaitQuotas()
	// At a quarantine's rate, the first of these batches earns a delay of minutes.
	records := n.fill(load{key: "task", bytes: mB, batch: 200 * kB})
	self := await(t, s, "a long throttle", func(_ status.Member, b status.Broker) bool { return b.ThrottleSeconds >= 30 })
	if self.RecordsScanned != int64(early) {
		t.Fatalf("%d records were read in quarantine", self.RecordsScanned-int64(early))
	}

	quota("revert", strconv.Itoa(quarantine.Override.ID)).OK()
	lifted := time.Now()
	await(t, s, "reading to resume", func(m status.Member, _ status.Broker) bool { return m.RecordsScanned > int64(early) })
	resumed := time.Since(lifted).Round(time.Second)
	if t.Logf("read again after %v", resumed); resumed > time.Minute {
		t.Error("that is more than a minute")
	}
	requireOffsets(t, s.Finish(records, rig.Pull{}), early)
	n.WaitCommit(0, int64(early+records))
	requireCalm(t, s, rebalances)
}

func TestRequestPercentageOnlySlowsDown(t *testing.T) {
	t.Parallel()
	n := newTenant(t, 1)
	s := n.start("--concurrency", "0")
	rebalances := s.Self().Rebalances
	n.limit(requestPercentage, 1)

	felt := func(b status.Broker) bool { return b.ThrottleSeconds >= 3 }
	// A fetch and a commit for each record use up the quota on any machine.
	producer, records := n.Kafka.Client(t, kgo.ProducerLinger(0)), 0
	for deadline := time.Now().Add(kafkatest.Patience); !slices.ContainsFunc(s.Self().Brokers, felt); records++ {
		if time.Now().After(deadline) {
			t.Fatal("the quota was never felt")
		}
		if err := producer.ProduceSync(t.Context(), n.Record(0, "task", "value")).FirstErr(); err != nil {
			t.Fatal(err)
		}
		task := s.Next(rig.Pull{})
		requireOffsets(t, []rig.Task{task}, records)
		s.AckSync(task)
	}
	throttled, backlog := time.Now(), n.fill(load{key: "task", bytes: mB})
	requireOffsets(t, s.Finish(backlog, rig.Pull{}), records)
	t.Logf("throttled after %d tasks; then read 1 MB in %v: %+v", records, time.Since(throttled).Round(time.Second), s.Self().Brokers)
	records += backlog
	n.WaitCommit(0, int64(records))
	requireCalm(t, s, rebalances)
}

func TestProducerQuotaDelaysOnlyDeadLetters(t *testing.T) {
	t.Parallel()
	n := newTenant(t, 1)
	dead := n.Kafka.Topic(t, 1)
	n.limit(producerByteRate, 10*kB)
	s := n.start("--concurrency", "0", "--dead-letter-topic", dead)
	rebalances := s.Self().Rebalances
	letters := func() int64 {
		ends, err := n.Kafka.Admin(t).ListEndOffsets(t.Context(), dead)
		if err != nil {
			t.Fatal(err)
		}
		return ends[dead][0].Offset
	}

	// The first write is 25 s of quota, so the second waits about 15 s.
	records := n.fill(load{key: "bad", bytes: 260 * kB})
	bad := s.Take(records, rig.Pull{})
	s.Nack(rig.Fields{"dead": true}, bad[:250]...)
	await(t, s, "a throttle", func(_ status.Member, b status.Broker) bool { return b.ThrottleSeconds > 0 })
	s.Nack(rig.Fields{"dead": true}, bad[250:]...)

	n.Send(0, "good", "1")
	s.AckSync(s.Next(rig.Pull{Key: "good"}))
	if commit, written := n.Commit(0), letters(); written == int64(records) || commit > written {
		t.Errorf("the commit is %d with %d of %d dead letters written; want another key served and committed while some wait", commit, written, records)
	}
	n.WaitCommit(0, int64(records)+1)
	if written, failures := letters(), s.Self().DeadLetterFailures; written != int64(records) || failures != 0 {
		t.Errorf("%d dead letters and %d failures, want %d and none", written, failures, records)
	}
	requireCalm(t, s, rebalances)
}

func TestBatchThatCanNeverFitNamesTheQuota(t *testing.T) {
	t.Parallel()
	const quota, batch = 20 * kB, 260 * kB
	for _, c := range []struct {
		name   string
		before int // bytes ahead of the batch: their reply ends in its header, which has its size
		advice *regexp.Regexp
		unit   float64
	}{
		{"size seen", 5 * kB, regexp.MustCompile(`consumer_byte_rate must be at least about (\d+) `), 1},
		{"size unseen", 0, regexp.MustCompile(`consumer_byte_rate must be at least ([\d.]+) times`), quota},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			n := newTenant(t, 1)
			records := n.fill(load{key: "task", bytes: c.before}) + n.fill(load{key: "task", bytes: batch, batch: 2 * batch})
			n.limit(consumerByteRate, quota)
			s := n.start("--concurrency", "0", "--fetch-rate", "100kB/s") // so that the first fetch is small enough to pass

			self := await(t, s, "a problem", func(m status.Member, _ status.Broker) bool { return len(m.Problems) > 0 })
			problem := strings.Join(self.Problems, "\n")
			t.Log(problem)
			s.WaitLog("can never arrive")
			advice := c.advice.FindStringSubmatch(problem)
			if advice == nil {
				t.Fatalf("the problem does not match %v", c.advice)
			}
			needed, err := strconv.ParseFloat(advice[1], 64)
			if needed *= c.unit; err != nil || needed > batch/5 {
				t.Fatalf("it asks for %.0f bytes a second, for a batch of %d (%v)", needed, batch, err)
			}

			n.limit(consumerByteRate, math.Ceil(needed))
			requireOffsets(t, s.Finish(records, rig.Pull{}), 0)
			await(t, s, "the problem to end", func(m status.Member, _ status.Broker) bool { return len(m.Problems) == 0 })
		})
	}
}
