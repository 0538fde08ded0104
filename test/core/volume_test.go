//go:build kafka

package core

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/test/rig"
)

func TestOnlyTheOpenTaskComesAgainAfterAHundredThousandAcks(t *testing.T) {
	t.Parallel()
	const later = 100_000
	g := rig.New(t, 1)
	g.Send(0, "cleanup", "long")
	s := g.Start("--drain-timeout=0", "--backoff=10ms")
	long := s.Next(rig.Pull{Lease: "1h"})
	spread(t, g, later, 1000, 8)

	last := map[string]int64{}
	for _, task := range s.Finish(later, rig.Pull{}) {
		if task.Offset <= last[task.Key] {
			t.Fatalf("%v came after offset %d", task, last[task.Key])
		}
		last[task.Key] = task.Offset
	}
	equal(t, "lost leases", len(s.Settle("extend", rig.Fields{"lease": "1s"}, long)), 0)
	s.Stop()
	equal(t, "the commit", g.Commit(0), 0)

	s.Restart()
	expect(t, s, "long")
	g.WaitCommit(0, later+1)
}

func TestCommitPassesRecordsThatDoNotMatchWithNoWorker(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	spread(t, g, 100_000, 10, 8)
	s := g.Start("--keys=absent")
	g.WaitCommit(0, 100_000)
	s.WaitMetric(100_000, "keyfan_records_scanned_total")
	s.WaitMetric(0, "keyfan_backlog_tasks")
	s.None(quiet, rig.Pull{})
}

// Commits are sampled while acks and scanning go on. A sidecar that starts from
// a sample must accept its metadata, and deliver all that was unfinished then.
func TestOffsetAndMetadataAgreeWhileWorkGoesOn(t *testing.T) {
	t.Parallel()
	const rounds, perRound = 30, 40
	g := rig.New(t, 1)
	g.Send(0, "first", "first")
	s := g.Start("--concurrency=0")
	first := s.Finish(1, rig.Pull{})
	s.AckSync(first...)

	// Each repeated sync ack starts a commit, so one is nearly always in flight.
	ctx, stop := context.WithCancel(t.Context())
	var committing sync.WaitGroup
	defer committing.Wait()
	defer stop()
	committing.Go(func() {
		for ctx.Err() == nil {
			if err := s.Call(http.MethodPost, "/v1/ack", rig.Fields{"ids": rig.IDs(first), "sync": true}, nil); err != nil {
				t.Logf("a repeated ack: %v", err)
			}
		}
	})

	type sample struct {
		commit kadm.Offset
		open   []rig.Task
	}
	var (
		samples []sample
		open    []rig.Task
		random  = rand.New(rand.NewPCG(1, 2))
	)
	for range rounds {
		spread(t, g, perRound, 7, 8)
		open = append(open, s.Take(perRound, rig.Pull{Lease: "1h"})...)
		random.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
		s.Ack(open[10:]...)
		open = slices.Clone(open[:10])
		commit := g.Kafka.Committed(t, g.Name, g.Topic)[0]
		for _, task := range open {
			if commit.At > task.Offset {
				t.Fatalf("the commit %d passed %v", commit.At, task)
			}
		}
		samples = append(samples, sample{commit, slices.Clone(open)})
	}
	stop()
	committing.Wait()
	s.Kill()

	for _, at := range []int{rounds / 3, 2 * rounds / 3, rounds - 1} {
		heir, sample := g.Another(), samples[at]
		commitFor(t, heir, sample.commit)
		s := heir.Start("--concurrency=0")
		// A task that the sample has as leased is held back, and its lease goes on.
		lost := s.Settle("release", nil, sample.open...)
		equal(t, "leases that the commit leaves out", len(lost), 0)
		missing := map[int64]bool{}
		for _, task := range sample.open {
			missing[task.Offset] = true
		}
		for offset := int64(1 + (at+1)*perRound); offset <= rounds*perRound; offset++ {
			missing[offset] = true
		}
		rig.Eventually(t, fmt.Sprint("all that was unfinished in round ", at), func() bool {
			for _, task := range s.Pull(rig.Pull{Max: 10_000, Wait: "100ms"}) {
				if delete(missing, task.Offset); task.Offset < sample.commit.At {
					t.Fatalf("%v is below the commit %d", task, sample.commit.At)
				}
			}
			return len(missing) == 0
		})
		if strings.Contains(s.Log(), "without its metadata") {
			t.Fatalf("the metadata of round %d does not fit its offset", at)
		}
		s.Kill()
	}
}
