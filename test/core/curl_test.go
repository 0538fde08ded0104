//go:build kafka

package core

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/keyfan/keyfan/test/rig"
)

// curl is the arguments that post a body to a route of the worker API.
func curl(socket, route, body string) []string {
	return []string{"-sS", "--fail-with-body", "--noproxy", "*", "--unix-socket", socket, "--data-raw", body, "http://keyfan/v1/" + route}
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

func TestSocketPathWillDoAsHost(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "payload")
	s := g.Start()
	out, err := exec.Command("curl", append(curl(s.Socket, "pull", `{"wait": "1m"}`), "-H", "Host: "+s.Socket)...).CombinedOutput()
	contains(t, string(out), `"payload"`)
	check(t, err)
}

func TestWorkerOfAnotherUserInTheSocketsGroupConnects(t *testing.T) {
	t.Parallel()
	root, gid := os.Geteuid() == 0, uint32(os.Getegid())
	if root {
		gid = 4242
	}
	g := rig.New(t, 1)
	g.Send(0, "key", "payload")
	s := g.Start(fmt.Sprint("--socket-group=", gid))
	check(t, os.Chmod(filepath.Dir(s.Socket), 0o755))
	var stat syscall.Stat_t
	check(t, syscall.Stat(s.Socket, &stat))
	equal(t, "the socket's group", stat.Gid, gid)
	equal(t, "the socket's mode", stat.Mode&0o777, 0o660)

	worker := exec.Command("curl", curl(s.Socket, "pull", `{"wait": "1m"}`)...)
	if root {
		worker.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4243, Gid: gid}}
	} else {
		t.Log("the worker is the sidecar's own user: being another takes root")
	}
	out, err := worker.CombinedOutput()
	contains(t, string(out), `"payload"`)
	check(t, err)
}
