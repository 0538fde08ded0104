//go:build kafka

package reading

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestAMemberReadsFromItsRackAndOutlivesThatBroker(t *testing.T) {
	t.Parallel()
	const partitions, backlog, later = 3, 400, 20
	racks := []string{"a", "b", "c"}
	k := kafkatest.Start(t, kafkatest.Options{Brokers: len(racks), Racks: racks, Properties: map[string]string{
		"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
		// A busy machine must not fence the near broker before the test kills it.
		"broker.session.timeout.ms": "15000",
	}})
	g := rig.On(t, k, partitions)
	// The coordinator is the worst broker to lose.
	coordinator := k.Admin(t).FindGroupCoordinators(t.Context(), g.Name)[g.Name]
	check(t, coordinator.Err)
	near := coordinator.NodeID
	metadata, err := k.Admin(t).Metadata(t.Context(), g.Topic)
	check(t, err)
	leaders := map[int32]bool{}
	for _, p := range metadata.Topics[g.Topic].Partitions {
		leaders[p.Leader] = true
	}
	if len(leaders) != len(racks) {
		t.Fatalf("only the brokers %v lead a partition", leaders)
	}

	for p := range int32(partitions) {
		flood(t, g, g.Topic, p, "slow", backlog)
		g.Send(p, "quick", "task")
	}
	s := g.Start("--rack="+racks[near], "--buffer=1MiB", "--spill=off", "--session-timeout=2m")
	expectNear := func(read string) {
		t.Helper()
		bytes := s.Metric("keyfan_fetch_bytes_total", fmt.Sprintf("read=%q", read))
		own := s.Metric("keyfan_broker_fetch_bytes_total", fmt.Sprintf(`broker="%d"`, near))
		far := 0.0
		for id := range int32(len(racks)) {
			if id != near {
				far += s.Metric("keyfan_broker_fetch_bytes_total", fmt.Sprintf(`broker="%d"`, id))
			}
		}
		t.Logf("%s: %.0f bytes; of all bytes, %.0f came from the member's rack and %.0f from others", read, bytes, own, far)
		if bytes < partitions*backlog*recordSize/3 || own < 0.95*bytes || far > 0.05*bytes {
			t.Error("want a third of the backlog or more, and 95% of it from the member's rack")
		}
	}
	s.Finish(partitions, rig.Pull{Key: "quick"})
	expectNear("scan")

	s.Restart() // which leaves the backlog to catch-up reads
	var next [partitions]int64
	finish := func(n int) {
		t.Helper()
		for _, task := range s.Finish(n, rig.Pull{}) {
			if next[task.Partition] == backlog {
				next[task.Partition]++ // the quick task
			}
			if task.Offset != next[task.Partition] || task.Attempt != 1 {
				t.Fatalf("got %v, want offset %d", task, next[task.Partition])
			}
			next[task.Partition]++
		}
	}
	finish(partitions * backlog / 2)
	expectNear("catchup")
	if log := s.Log(); strings.Contains(log, "rack=") {
		t.Error("the log warns of the rack")
	}

	k.Kill(int(near))
	for p := range int32(partitions) {
		flood(t, g, g.Topic, p, "slow", later)
	}
	finish(partitions * (backlog/2 + later))
	for p := range int32(partitions) {
		g.WaitCommit(p, backlog+1+later)
	}
	if tasks := s.Pull(rig.Pull{Wait: "0s"}); len(tasks) > 0 {
		t.Errorf("%v came again", tasks)
	}
}

func TestARackThatNoBrokerHasGetsAWarningAndItsTasks(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "task")
	s := g.Start("--rack=nowhere")
	finishNext(t, s, "task")
	s.WaitLog("--rack must equal the broker.rack of some broker")
}
