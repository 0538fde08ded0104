package core

import (
	"bufio"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/rig"
)

func TestLongTaskWithAFullBufferCausesNoRebalance(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	spread(t, g, 3000, 1, 1000)
	s := g.Start("--buffer=1MiB", "--lease=10s")
	rig.Eventually(t, "the buffer to fill", func() bool { return s.Self().BufferBytes > 512<<10 })
	before := s.Self()

	task := s.Next(rig.Pull{})
	for end := time.Now().Add(3 * rig.SessionTimeout); time.Now().Before(end); {
		s.None(time.Second, rig.Pull{})
		s.Extend(task)
	}
	after := s.Self()
	equal(t, "the member id", after.ID, before.ID)
	equal(t, "rebalances", after.Rebalances, before.Rebalances)
	if after.BufferBytes > after.BufferLimit {
		t.Errorf("the buffer holds %d bytes of %d", after.BufferBytes, after.BufferLimit)
	}
	s.Ack(task)
	for i, next := range s.Finish(5, rig.Pull{}) {
		equal(t, "the next offset", next.Offset, int64(i+1))
	}
	s.WaitMetric(0, "keyfan_tasks_total", `outcome="expired"`)
}

func TestLapsedLeaseCanDoNothingOnceTheTaskIsPulledAgain(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "one", "two")
	s := g.Start("--backoff=10ms")
	old := s.Next(rig.Pull{Lease: "1s"})
	current := s.Next(rig.Pull{})
	equal(t, "the second delivery", current.String(), `"key" at 0/0, attempt 2`)
	for _, verb := range []string{"ack", "nack", "extend", "release"} {
		if lost := s.Settle(verb, nil, old); !slices.Equal(lost, []string{old.ID}) {
			t.Errorf("%s with the old id lost %q", verb, lost)
		}
	}
	s.None(quiet, rig.Pull{})
	g.WaitCommit(0, 0)
	s.Ack(current)
	expect(t, s, "two")
}

func TestSIGTERMWaitsForAnAckOnANewConnection(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	dead := g.Kafka.Topic(t, 1)
	spread(t, g, 11, 11, 8)
	s := g.Start("--dead-letter-topic="+dead, "--max-attempts=1", "--drain-timeout=1h")
	task := s.Next(rig.Pull{})
	s.WaitMetric(11, "keyfan_backlog_tasks")

	s.Signal(syscall.SIGTERM)
	s.WaitMetric(1, "keyfan_draining")
	reply, err := s.TryPull(t.Context(), rig.Pull{Wait: "100ms"})
	if err != nil || !reply.Draining || len(reply.Tasks) > 0 {
		t.Fatalf("a pull while draining gave %+v, %v", reply, err)
	}
	out, err := exec.Command("curl", curl(s.Socket, "ack", `{"ids": ["`+task.ID+`"]}`)...).CombinedOutput()
	if err != nil {
		t.Fatalf("the ack: %v: %s", err, out)
	}
	equal(t, "the exit code", s.Wait(), 0)
	equal(t, "the commit", g.Commit(0), 1)
	ends, err := g.Kafka.Admin(t).ListEndOffsets(t.Context(), dead)
	check(t, err)
	equal(t, "dead letters", ends[dead][0].Offset, 0)

	s.Restart()
	for _, rest := range s.Finish(10, rig.Pull{}) {
		if rest.Attempt != 1 || rest.Offset == task.Offset {
			t.Errorf("got %v after the restart", rest)
		}
	}
	g.WaitCommit(0, 11)
}

func TestPullOfAKilledWorkerTakesNothing(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	s := g.Start("--lease=1h")
	worker := exec.CommandContext(t.Context(), "curl", append(curl(s.Socket, "pull", `{"wait": "1m"}`), "--verbose")...)
	trace, err := worker.StderrPipe()
	check(t, err)
	check(t, worker.Start())
	for lines := bufio.NewScanner(trace); lines.Scan() && !strings.HasPrefix(lines.Text(), "> POST"); {
	}
	s.None(quiet, rig.Pull{})
	check(t, worker.Process.Kill())
	if err := worker.Wait(); worker.ProcessState.Exited() {
		t.Fatalf("curl ended before it was killed: %v", err)
	}

	g.Send(0, "key", "value")
	s.WaitMetric(1, "keyfan_backlog_tasks")
	tasks := s.Pull(rig.Pull{Wait: "1s"})
	equal(t, "tasks", len(tasks), 1)
	equal(t, "the attempt", tasks[0].Attempt, 1)
}
