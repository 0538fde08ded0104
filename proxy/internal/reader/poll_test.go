package reader

import (
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
)

func TestAnIdleScanMakesOneLongPollAtATime(t *testing.T) {
	inWorld(t, func(w *world) {
		p, waiting := w.partition(topic), w.partition(topic)
		waiting.tasks.unwanted = true
		waiting.route()
		p.route().expectNothing(10 * wire.FetchWait)
		if n := len(w.cluster.sent()); n > 12 {
			w.t.Errorf("%d fetches", n)
		}
	})
}

func TestNoPartitionWaitsForTheOthersPoll(t *testing.T) {
	inWorld(t, func(w *world) {
		w.partition(topic).route().expectNothing(time.Second)
		w.partition(topic).send(mine, "new").route().expect(atOnce, "new")

		p := w.partition(topic).send(mine, "wanted again")
		p.tasks.unwanted = true
		p.route().expectNothing(time.Second)
		p.tasks.change(func() { p.tasks.unwanted = false })
		p.expect(lookAgain+atOnce, "wanted again")

		p.fail(1, wire.NotLeaderOrFollower)
		p.send(mine, "retried").expect(2*lookAgain+atOnce, "retried")
	})
}

// Each interruption costs a connection.
func TestAPartitionThatKeepsFailingSoonStopsInterruptingThePoll(t *testing.T) {
	inWorld(t, func(w *world) {
		w.partition(topic).route()
		p := w.partition(topic)
		p.fail(1000, wire.TopicAuthorizationFailed)
		p.route().expectNothing(time.Hour / 2)
		if n := w.cluster.interrupted.Load(); n == 0 || n > 6 {
			w.t.Errorf("%d polls were interrupted", n)
		}
		p.fail(0, 0)
		p.send(mine, "a").expect(wire.FetchWait+time.Second, "a")
	})
}
