package reader

import (
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
)

// The member is in the rack of broker near, and broker far leads.
const far, near = 0, 1

func inRack(rack string) func(*Config) { return func(cfg *Config) { cfg.Rack = rack } }

// replicated adds a partition that all brokers have, and turns the selector on.
func (w *world) replicated() *partition {
	p := w.partition(topic)
	w.cluster.change(func() {
		w.cluster.selector, p.log.replicated, p.log.route.InSync = true, true, []int32{0, 1, 2}
	})
	return p
}

// expectFrom checks that what act brings is fetched from one broker alone.
func (w *world) expectFrom(id int32, act func()) {
	w.t.Helper()
	before := map[int32]int64{}
	for _, b := range w.Stats().Brokers {
		before[b.ID] = b.FetchedBytes
	}
	act()
	var senders []int32
	for _, b := range w.Stats().Brokers {
		if b.FetchedBytes > before[b.ID] {
			senders = append(senders, b.ID)
		}
	}
	if !slices.Equal(senders, []int32{id}) {
		w.t.Fatalf("the brokers %v sent records, want only %d", senders, id)
	}
}

// expectNextFrom lets the reader settle, and checks which broker a new record comes from.
func (p *partition) expectNextFrom(id int32) {
	p.t.Helper()
	p.expectNothing(time.Second / 2)
	p.expectFrom(id, func() { p.send(mine, "next").expect(atOnce, "next") })
}

func TestBothKindsOfReadUseTheReplicaInTheRack(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.replicated().send(mine, "a", "b")
		w.expectFrom(near, func() {
			p.route().expect(atOnce, "a", "b")
			p.tasks.park(1)
			p.expect(atOnce, "b again for 0")
		})
		w.expectLog()
	}, inRack(racks[near]))
}

func TestWithoutARackTheLeaderIsRead(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replicated().route().expectNextFrom(far)
		w.expectLog()
	})
}

func TestEachKindOfReadHasItsOwnReplica(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.replicated().send(mine, "a").route()
		p.expect(atOnce, "a")
		w.cluster.change(func() { p.log.followerStart = 1 })
		w.expectFrom(far, func() {
			p.tasks.park(0)
			p.expect(atOnce, "a again for 0")
		})
		p.expectNextFrom(near)
		w.expectLog()
	}, inRack(racks[near]))
}

func TestTheLeaderIsAskedAgainWhenItsChoiceExpires(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.replicated().route()
		p.expectNothing(replicaFor + time.Minute)
		p.expectNextFrom(near)
		w.cluster.change(func() { w.cluster.selector = false })
		p.expectNextFrom(near)
		p.expectNothing(replicaFor)
		p.expectNextFrom(far)
	}, inRack(racks[near]))
}

func TestAReplicasOutOfRangeResetsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.replicated().send(mine, "a", "b").route()
		p.expect(atOnce, "a", "b")
		w.cluster.change(func() { p.log.followerLag = 2 })
		p.expectNextFrom(far)
		w.cluster.change(func() { p.log.followerLag = 0 })
		p.expectNothing(10 * time.Second)
		p.expectNextFrom(near)
		w.expectProblem("")
	}, inRack(racks[near]))
}

func TestAReplicaThatIsDownIsLeftAndLaterUsedAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.replicated().route()
		p.expectNextFrom(near)
		w.cluster.change(func() { w.cluster.down = map[int32]bool{near: true} })
		p.expectNextFrom(far)
		w.expectLog("a replica in this rack cannot be read")
		w.expectProblem("")
		w.cluster.change(func() { w.cluster.down = nil })
		p.expectNothing(leaderAfterFailure + 10*time.Second)
		p.expectNextFrom(near)
	}, inRack(racks[near]))
}

// Such a replica gives no error: it only has nothing new.
func TestAReplicaThatFallsOutOfSyncIsLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.replicated().route()
		p.expectNextFrom(near)
		w.cluster.change(func() {
			p.log.append(batch.Record{Key: []byte(mine), Value: []byte("late")})
			p.log.followerLag = 1
		})
		p.expectNothing(time.Minute)
		w.cluster.change(func() { p.log.route.InSync = []int32{0, 2} })
		w.expectFrom(far, func() { p.route().expect(atOnce, "late") })
	}, inRack(racks[near]))
}

func TestARackThatCannotWorkGetsOneWarning(t *testing.T) {
	for rack, want := range map[string]string{"elsewhere": "--rack must equal", racks[near]: "replica.selector.class"} {
		inWorld(t, func(w *world) {
			p := w.replicated()
			w.cluster.selector = false
			p.route().expectNextFrom(far)
			p.expectNextFrom(far)
			w.expectLog(want)
		}, inRack(rack))
	}
}
