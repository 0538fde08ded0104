package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/control/controltest"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
)

// pod points every command of a test at one new topic, group and socket.
type pod struct {
	t            *testing.T
	kafka        *kafkatest.Cluster
	topic, group string
}

func newPod(t *testing.T) pod {
	kafka := kafkatest.Shared(t)
	p := pod{t, kafka, kafka.Topic(t, 1), kafka.Group(t)}
	t.Setenv("KEYFAN_BROKERS", strings.Join(kafka.Brokers, ","))
	t.Setenv("TOPIC", p.topic)
	t.Setenv("GROUP_ID", p.group)
	t.Setenv("KEYFAN_SOCKET", controltest.New(t).Socket)
	t.Setenv("KEYFAN_ADMIN", "off")
	t.Setenv("GOMEMLIMIT", "off") // the limit would hold for the tests too
	return p
}

func (p pod) run(args ...string) *invocation {
	sidecar := invoke(p.t, append([]string{"run"}, args...)...)
	invoke(p.t, "wait", "--ready").exits(0)
	return sidecar
}

func (p pod) send(key string, values ...string) {
	for _, value := range values {
		p.kafka.Produce(p.t, &kgo.Record{Topic: p.topic, Key: []byte(key), Value: []byte(value)})
	}
}

func (p pod) committed() int64 { return p.kafka.Committed(p.t, p.group, p.topic)[0].At }

// gated is a program that says when it begins, and ends once open is called.
func gated(t *testing.T) (program []string, open func()) {
	gate := filepath.Join(t.TempDir(), "gate")
	return []string{"sh", "-c", `echo "began $(cat), attempt $KEYFAN_TASK_ATTEMPT"; until [ -e "$0" ]; do sleep 0.05; done`, gate}, func() {
		if err := os.WriteFile(gate, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRunServesExecItsKeysInOrder(t *testing.T) {
	p := newPod(t)
	t.Setenv("PROCESS_KEY_FILTER", "not-cleanup")
	t.Setenv("KEYFAN_LEESE", "1m")
	p.send(p.topic+".cleanup", "foreign")
	p.send("quick", "one", "two")
	exec := invoke(t, "exec", "--parallel=2", "sh", "-c", `v=$(cat); echo "$KEYFAN_TASK_KEY $v"; [ "$v $KEYFAN_TASK_ATTEMPT" != "one 1" ]`)
	sidecar := p.run("--backoff=10ms", "--log-format=json")
	exec.prints("quick two")
	exec.signal()
	if got := exec.exits(0); got != "quick one\nquick one\nquick two\n" {
		t.Errorf("the worker saw %q", got)
	}
	var group status.Group
	if err := json.Unmarshal([]byte(invoke(t, "status", "--json").exits(0)), &group); err != nil || group.Streams[0].Outcomes != (status.Outcomes{Acked: 2, Nacked: 1}) {
		t.Errorf("status gave %+v, %v", group.Streams, err)
	}
	invoke(t, "exec", "--stream=typo", "true").exits(1, "unknown_stream")

	sidecar.signal()
	sidecar.exits(0, "did you mean KEYFAN_LEASE?")
	for line := range strings.Lines(sidecar.stderr.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	if got := p.committed(); got != 3 {
		t.Errorf("the commit is %d", got)
	}
}

func TestDrainWaitsForTheRunningTask(t *testing.T) {
	p := newPod(t)
	p.send("slow", "one", "two")
	p.run("--name=pod-0")
	invoke(t, "wait").exits(0)
	program, open := gated(t)
	exec := invoke(t, append([]string{"exec"}, program...)...)
	exec.prints("began one")

	drain := invoke(t, "drain", "--wait")
	drain.prints("hold 1 lease")
	invoke(t, "drain", "--wait", "--timeout=1s").exits(1, "gave up after 1s")
	invoke(t, "status").exits(0, ", draining", "slow", "held by pod-0")
	open()
	drain.exits(0, "drained")
	exec.prints("the sidecar is draining")
	if strings.Contains(exec.stdout.String(), "two") {
		t.Error("a draining sidecar handed out a task")
	}
	invoke(t, "drain", "--undo").exits(0, "not draining")
	exec.prints("began two")
}

func TestExecRidesThroughARestartOfTheSidecar(t *testing.T) {
	p := newPod(t)
	p.send("slow", "one", "two")
	sidecar := p.run("--drain-timeout=0")
	program, open := gated(t)
	exec := invoke(t, append([]string{"exec"}, program...)...)
	exec.prints("began one")
	sidecar.signal()
	sidecar.exits(0)
	open() // so the ack finds no sidecar at first
	p.run()
	exec.prints("began two")
	if got := exec.stdout.String(); got != "began one, attempt 1\nbegan two, attempt 1\n" {
		t.Errorf("the worker saw %q", got)
	}
}

func TestRunExitsAtASecondSignal(t *testing.T) {
	p := newPod(t)
	p.send("slow", "one")
	sidecar := p.run("--drain-timeout=1h")
	program, open := gated(t)
	invoke(t, append([]string{"exec"}, program...)...).prints("began one")
	sidecar.signal()
	sidecar.prints("a second signal exits")
	sidecar.signal()
	sidecar.exits(1, "stopped at once")

	// In this process the sidecar lives on until the lease ends.
	open()
	kafkatest.Eventually(t, "the sidecar's end", func() bool {
		_, err := os.Stat(os.Getenv("KEYFAN_SOCKET"))
		return err != nil
	})
}

func TestRunLimitsMemoryUnlessTheUserDoes(t *testing.T) {
	p := newPod(t)
	for variable, want := range map[string]int64{"off": debug.SetMemoryLimit(-1), "": (1024 + 38) << 20} {
		t.Setenv("GOMEMLIMIT", variable)
		sidecar := p.run("--buffer=1GiB")
		if got := debug.SetMemoryLimit(-1); got != want {
			t.Errorf("with GOMEMLIMIT=%s the limit is %d, want %d", variable, got, want)
		}
		sidecar.signal()
		sidecar.exits(0)
	}
}

func TestRunTellsBadSettingsFromFailures(t *testing.T) {
	newPod(t)
	invoke(t, "run", "--lease=soon", "--buffer=lots").exits(2, `keyfan: --lease: "soon"`, `keyfan: --buffer: "lots"`)
	invoke(t, "run", "--max-atempts=3").exits(2, "did you mean --max-attempts?")
	absent := filepath.Join(filepath.Dir(os.Getenv("KEYFAN_SOCKET")), "absent", "s")
	invoke(t, "run", fmt.Sprint("--socket=", absent)).exits(1, filepath.Dir(absent))
	invoke(t, "run", "--spill-dir="+absent).exits(1, fmt.Sprintf("spill-dir %q cannot be used", absent))
}
