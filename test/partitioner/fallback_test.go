//go:build kafka

package partitioner

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/internal/kafka/partitioner"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/rig"
)

// place makes the producer place keys anew, and requires that the group's moves.
func (w *world) place(kind partitioner.Kind, size int) {
	w.t.Helper()
	was := w.layout.Place([]byte(own))
	if w.layout = kind.On(size); w.layout.Place([]byte(own)) == was {
		w.t.Fatalf("the key stays on partition %d", was)
	}
}

func TestAWrongChoiceOnABusyTopicCostsOnlyBytes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.place(partitioner.CRC32, partitions)
	w.busy(1000)
	s := w.start("murmur2", shortTrail)
	// Past the time for which one misplaced record is held against it.
	rig.Eventually(t, "the error to recur for seven trails", func() bool {
		w.busy(24)
		w.finish(s)
		if unread := s.Metric("keyfan_unread_partitions"); unread > 0 {
			t.Fatalf("%v partitions are unread", unread)
		}
		return strings.Count(s.Log(), misplaced) > 7
	})
	s.WaitMetric(partitions-1, "keyfan_fallback_partitions", `reason="misplaced"`)
	w.waitNoLag()
}

func TestAWrongChoiceOnAQuietTopicCostsOnlyBytes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	chosen := w.layout
	w.place(partitioner.CRC32, partitions)
	s := w.start("murmur2", shortTrail)
	// The few keys so far fit by chance.
	for i, written := 0, 0; written < 5; i++ {
		if key := fmt.Appendf(nil, "key-%d", i); chosen.Place(key) == w.layout.Place(key) {
			w.write(string(key))
			written++
		}
	}
	s.None(2*trail, rig.Pull{})
	w.waitAllButOne(s, status.PlacementUnproven)
	w.write(own)
	w.finish(s)
	s.WaitLog(misplaced)
}

func TestAProducerThatChangesItsPartitionerLosesNoTask(t *testing.T) {
	t.Parallel()
	for name, records := range map[string]int{"busy": 4000, "quiet": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			group := w.settled(2, shortTrail)
			w.place(partitioner.FNV1a, partitions)
			w.busy(records)
			w.finish(group[0])
			for _, s := range group {
				s.WaitLog(misplaced)
			}
			w.waitNoLag()

			w.place(partitioner.Murmur2, partitions)
			rig.Eventually(t, "the saving to come back", func() bool {
				w.busy(12)
				w.finish(group[0])
				return group[0].Metric("keyfan_unread_partitions")+group[1].Metric("keyfan_unread_partitions") == partitions-1
			})
		})
	}
}

// No sample can meet the task here, so only another member's alarm brings it.
func TestEveryMemberFollowsAFallbackAndARestartKeepsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	group := w.settled(2, "--session-timeout=1m")
	home, other := w.layout.Place([]byte(own)), int32(-1)
	var owner *rig.Sidecar // of other, and not of home
	for _, s := range group {
		if m := s.Self(); len(m.Placed(status.PlacementHome)) == 0 {
			owner, other = s, m.Placed(status.PlacementUnread)[0]
		}
	}
	owner.None(wire.FetchWait+time.Second, rig.Pull{}) // the last poll of its scan ends
	// It sees the task and the records after it arrive at once, and samples the newest.
	owner.Signal(syscall.SIGSTOP)
	w.Send(other, own, "hidden")
	w.owed[fmt.Sprint(other, "/", w.ends()[other]-1)] = true
	var cover []string
	for i := 0; len(cover) < 200; i++ {
		if key := fmt.Sprint("cover-", i); w.layout.Place([]byte(key)) == other {
			cover = append(cover, key)
		}
	}
	w.write(cover...)
	owner.Signal(syscall.SIGCONT)
	rig.Eventually(t, "a spot read", func() bool { return owner.Self().SpotBytes > 0 })
	w.waitAllButOne(group[0], status.PlacementUnread)

	w.Send(home, cover[0], "stray")
	w.finish(group[0])
	w.waitAllButOne(group[0], status.PlacementMisplaced)

	w.waitNoLag() // so the records will not be seen again
	group[1].Stop()
	group[0].Restart()
	w.waitAllButOne(group[0], status.PlacementMisplaced)
}

func TestAddedPartitionsLoseNoTask(t *testing.T) {
	t.Parallel()
	// The group's key moves to a partition that was unread.
	grown := partitions + 1
	for home := func(n int) int32 { return partitioner.Murmur2.On(n).Place([]byte(own)) }; home(grown) >= partitions || home(grown) == home(partitions); {
		grown++
	}
	for name, stopped := range map[string]bool{"while the group runs": false, "while it is stopped": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			s := w.settled(1)[0]
			if stopped {
				s.Stop()
			}
			updated, err := kadm.NewClient(w.client).UpdatePartitions(t.Context(), grown, w.Topic)
			check(t, err)
			check(t, updated.Error())
			rig.Eventually(t, "leaders for the new partitions", func() bool {
				ends, err := w.Kafka.Admin(t).ListEndOffsets(t.Context(), w.Topic)
				return err == nil && ends.Error() == nil && len(ends[w.Topic]) == grown
			})
			w.write(own) // a producer learns of them late
			w.connect()
			w.place(partitioner.Murmur2, grown)
			w.busy(1000)
			if stopped {
				s.Restart()
			}
			w.finish(s)
			s.WaitLog("the topic has gained partitions")
			w.waitAllButOne(s, status.PlacementResized)
			w.waitNoLag()
		})
	}
}
