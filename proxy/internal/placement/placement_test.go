package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/partitioner"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
)

const calm = calmTrails * trailLength

// busy is traffic of many keys, the group's own among them.
func (w *world) busy() {
	w.write(60, 1000)
	w.writeKey(ownKey)
}

func settled(t *testing.T, members int) *world {
	w := newWorld(t, 1, 12, members)
	w.run(3*step, w.busy)
	w.want(status.PlacementUnread)
	return w
}

// Whatever producers do as a whole, and whatever befalls the members, no task is
// passed unscanned: world.pass sees to that. Afterwards the saving comes back.
func TestNoTaskIsPassedUnderRandomChange(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed, 2+int(seed%11), 1+int(seed%3))
			kind, rate := partitioner.Kinds[w.rng.IntN(3)], 1
			traffic := func() {
				// A quiet topic has only the group's key, and seldom.
				if rate > 0 {
					w.write(rate, 1000)
				}
				if w.rng.IntN(10) == 0 {
					w.writeKey(ownKey)
				}
			}
			for range 20 {
				w.producer = kind.On(len(w.logs))
				w.run(time.Duration(1+w.rng.IntN(120))*step, traffic)
				switch w.rng.IntN(9) {
				case 0:
					kind = partitioner.Kinds[w.rng.IntN(3)]
				case 1, 2:
					kind = w.cfg.Partitioner
				case 3:
					w.grow(1 + w.rng.IntN(2))
					w.run(step, traffic) // producers learn of it late
				case 4:
					w.restart(w.rng.IntN(len(w.members)))
				case 5: // the group is stopped for a while, and the topic may grow
					w.grow(w.rng.IntN(2))
					w.producer = kind.On(len(w.logs))
					for range w.rng.IntN(100) {
						traffic()
						w.now = w.now.Add(step)
					}
					for i := range w.members {
						w.restart(i)
					}
				case 6:
					w.spotsFail = !w.spotsFail
				case 7: // a member that knows no partitioner has committed
					index := w.rng.Int32N(int32(len(w.logs)))
					w.commits[index] = checkpoint.Checkpoint{Frontier: w.commits[index].Frontier}
					w.restart(int(index) % len(w.members))
				default:
					rate = []int{0, 5, 30}[w.rng.IntN(3)]
				}
			}
			w.run(trailLength, traffic)
			w.producer, w.spotsFail, rate = w.cfg.Partitioner.On(len(w.logs)), false, 5
			w.run(calm+3*trailLength, traffic)
			w.want(status.PlacementUnread)
			w.wantAllTasksScanned()
		})
	}
}

func TestSpotReadsTakeAHundredthAndTheLagIsBounded(t *testing.T) {
	for _, batch := range []int64{1, 8, 30} {
		w := settled(t, 2)
		w.batchSize, w.recordSize, w.written, w.spotRead = batch, 4000, 0, 0
		w.run(3*trailLength, func() {
			if lag := w.lag(); lag > 2*trailLength {
				t.Fatalf("batches of %d: the commits lag by %v", batch, lag)
			}
			w.write(1500, 10000)
		})
		w.want(status.PlacementUnread)
		if share := float64(w.spotRead) / float64(w.written); share < 0.005 || share > 0.015 {
			t.Errorf("batches of %d: %.2f%% of the traffic is spot-read", batch, 100*share)
		}
		if w.run(3*trailLength, nil); w.lag() > 0 {
			t.Errorf("batches of %d: the commits of an idle topic lag by %v", batch, w.lag())
		}
	}
}

func TestKeysThatFitByChanceProveNothing(t *testing.T) {
	w := newWorld(t, 1, 12, 2)
	w.run(2*trailLength, func() { w.write(50, ProofKeys-1) })
	w.want(status.PlacementUnproven)
	w.writeKey(ownKey)
	w.run(2*step, nil)
	w.want(status.PlacementUnread)
}

func TestManyKeysOnManyMembersProveIt(t *testing.T) {
	w := newWorld(t, 1, 12, 4)
	w.write(1000, ProofKeys)
	w.run(2*step, nil)
	w.want(status.PlacementUnread)
}

func TestAnAlarmReachesEveryMemberAndOutlastsRestarts(t *testing.T) {
	w := settled(t, 3)
	w.writeTo(w.producer.Place([]byte(ownKey)), []byte("stray"))
	w.run(2*step, nil)
	w.want(status.PlacementMisplaced)
	for i := range w.members {
		w.restart(i)
	}
	w.run(calm-3*step, nil)
	w.want(status.PlacementMisplaced)
	w.run(trailLength, nil)
	w.want(status.PlacementUnproven) // time alone ends nothing
	w.run(2*step, w.busy)
	w.want(status.PlacementUnread)
}

func TestNewPartitionsAreNoticedAfterAStop(t *testing.T) {
	w := settled(t, 1)
	w.grow(1)
	w.restart(0)
	w.run(step, nil)
	w.want(status.PlacementResized)
}

func TestWithoutEvidenceNothingIsPassed(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"the spot reads fail": func(w *world) { w.spotsFail = true; w.busy() },
		"no record has a key": func(w *world) { w.write(3000, 0) },
	} {
		w := settled(t, 1)
		w.run(2*trailLength, nil)
		var from []int
		for _, log := range w.logs {
			from = append(from, len(log))
		}
		w.run(3*trailLength, func() { spoil(w) })
		for index, log := range w.logs {
			// The first sample may follow on from the frontier, and so be all that it passes.
			committed := log[from[index]:w.commits[int32(index)].Frontier]
			scanned := 0
			for _, r := range committed {
				if r.scanned {
					scanned++
				}
			}
			if scanned == 0 || len(committed)-scanned > 3*SpotBytes/w.recordSize {
				t.Errorf("%s: partition %d has committed %d records and scanned %d", name, index, len(committed), scanned)
			}
		}
	}
}

func TestOnlyAnIntactCheckpointResumesUnread(t *testing.T) {
	w := settled(t, 1)
	index := (w.producer.Place([]byte(ownKey)) + 1) % 12
	for name, c := range map[string]struct {
		change       func(*checkpoint.Checkpoint)
		samePatterns bool
		want         bool
	}{
		"as it was":           {func(*checkpoint.Checkpoint) {}, true, true},
		"other patterns":      {func(*checkpoint.Checkpoint) {}, false, false},
		"another partitioner": {func(c *checkpoint.Checkpoint) { c.Placement.Partitioner++ }, true, false},
		"a lowered frontier":  {func(c *checkpoint.Checkpoint) { c.Frontier = c.Placement.UnreadFrom - 1 }, true, false},
		"no placement":        {func(c *checkpoint.Checkpoint) { c.Placement = checkpoint.Placement{} }, true, false},
	} {
		commit := w.commits[index]
		c.change(&commit)
		if got := New(w.cfg, 12).Open(w.now, index, &commit, c.samePatterns).Unread(); got != c.want {
			t.Errorf("%s: unread is %v", name, got)
		}
	}
}

func TestMarksWaitAgainAfterAStallOrANewLeader(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"a stall":      func(w *world) { w.now = w.now.Add(2 * trailLength) },
		"a new leader": func(w *world) { w.each(w.members[0], func(p *part) { p.Forget(p.position) }) },
	} {
		w := settled(t, 1)
		w.run(trailLength-4*step, w.busy)
		interrupt(w)
		before := w.lag()
		if w.run(trailLength-step, nil); w.lag() != before+trailLength-step {
			t.Errorf("after %s the commits moved within a trail", name)
		}
		if w.run(2*trailLength, nil); w.lag() > 0 {
			t.Errorf("after %s the commits lag by %v", name, w.lag())
		}
	}
}
