//go:build kafka && history

package upgrade

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

const partitions = 2

// The member that joins first leads the group, so each binary gets to assign
// partitions to the other.
func TestOldAndNewMembersShareAGroup(t *testing.T) {
	t.Parallel()
	today := kafkatest.Binary(t)
	for name, binaries := range map[string][2]string{"an upgrade": {released, today}, "a rollback": {today, released}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTally(t, rig.New(t, partitions))
			options := func(binary string) rig.Options {
				return rig.Options{
					Binary: binary, Env: w.Env(), Args: []string{"--lease=1h", "--drain-timeout=0"},
					Settings: `streams: {flow: {keys: ["flow-*"]}, held: {keys: ["*"]}}`,
				}
			}
			first := w.StartWith(options(binaries[0]))
			open := w.leaveOpen(first)

			second := rig.Start(t, options(binaries[1]))
			w.flowUntil(map[*rig.Sidecar]int{first: 1, second: 1})
			w.WaitSettled(partitions, first, second)
			w.takeOver(second, open)

			// Each member owns one partition, so it relays half of these calls.
			w.takeOver(first, w.leaveOpen(second))
			w.takeOver(second, w.leaveOpen(first))

			open = w.leaveOpen(second)
			w.drain(second, http.MethodPost)
			w.flowUntil(map[*rig.Sidecar]int{first: 2, second: 0})
			w.takeOver(first, open)

			open = w.leaveOpen(first)
			w.drain(second, http.MethodDelete)
			w.flowUntil(map[*rig.Sidecar]int{first: 1, second: 1})
			first.Stop()
			w.flowUntil(map[*rig.Sidecar]int{second: 2})
			w.takeOver(second, open)
			w.finishAll(second)
		})
	}
}

// openWork is one running and one failed task of a partition.
type openWork struct{ running, failed rig.Task }

// leaveOpen has a worker beside s leave open work on each partition, with
// waiting tasks behind it and finished tasks above it.
func (w *tally) leaveOpen(s *rig.Sidecar) (open []openWork) {
	w.t.Helper()
	for p := range int32(partitions) {
		running, failed, finished := fmt.Sprint("running-", p), fmt.Sprint("failed-", p), fmt.Sprint("finished-", p)
		w.write(p, 2, 10, running, failed, finished)
		o := openWork{w.next(s, running, 1), w.next(s, failed, 1)}
		s.Nack(rig.Fields{"delay": "1h"}, o.failed)
		w.finish(s, 2, rig.Pull{Key: finished})
		open = append(open, o)
	}
	return open
}

// takeOver requires that open work is as it was left, and finishes it through s.
func (w *tally) takeOver(s *rig.Sidecar, open []openWork) {
	w.t.Helper()
	s.None(quiet, rig.Pull{Stream: "held"})
	for _, o := range open {
		s.Extend(o.running)
		w.ack(s, o.running)
		w.endBackoff(s, o.failed.Key)
		w.ack(s, w.next(s, o.failed.Key, 2))
	}
	w.finish(s, 2*len(open), rig.Pull{Stream: "held"})
}

// flowUntil writes tasks and works on them through every member, until each owns so many partitions.
func (w *tally) flowUntil(shares map[*rig.Sidecar]int) {
	w.t.Helper()
	rig.Eventually(w.t, "the partitions to move", func() bool {
		for p := range int32(partitions) {
			w.write(p, 1, 10, fmt.Sprint("flow-a", p), fmt.Sprint("flow-b", p))
		}
		moved := true
		for s, share := range shares {
			for _, task := range s.Pull(rig.Pull{Stream: "flow", Max: 2, Wait: "100ms"}) {
				w.ack(s, w.want(task, 1))
			}
			moved = moved && len(s.Self().Partitions) == share
		}
		return moved
	})
}

// drain begins a member's drain with POST, and ends it with DELETE.
func (w *tally) drain(s *rig.Sidecar, method string) {
	w.t.Helper()
	check(w.t, s.Call(method, "/v1/drain", nil, nil))
}
