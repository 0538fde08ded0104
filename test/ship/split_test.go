//go:build tools

package ship

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// jobs is values that point both groups at a topic, with a worker that notes each
// task's value in DIR/GROUP. The value "hold" runs until DIR/release exists.
func jobs(t *testing.T, g *rig.Group, dir string) string {
	job := write(t, filepath.Join(dir, "job.sh"), `
value=$(cat)
echo "$value" >>"$1"
while [ "$value" = hold ] && [ ! -e "$(dirname "$1")/release" ]; do sleep 0.05; done
`)
	return values(t, fmt.Sprintf(`
kafka: {brokers: %q, topic: %s}
groups:
  cleanup: {consumerGroup: %s, exec: true, worker: {command: [sh, %[5]q], args: [%[6]s/cleanup]}}
  others: {consumerGroup: %[4]s, exec: true, worker: {command: [sh, %[5]q], args: [%[6]s/others]}}
`, strings.Join(g.Kafka.Brokers, ", "), g.Topic, g.Name, g.Name+"-others", job, dir))
}

// awaitTasks waits until the file has as many lines as wanted, and compares them.
func awaitTasks(t *testing.T, file string, want ...string) {
	t.Helper()
	var got []string
	rig.Eventually(t, fmt.Sprint(want, " in ", file), func() bool {
		got = strings.Fields(read(t, file))
		return len(got) >= len(want)
	})
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("%s has %v, want %v", file, got, want)
	}
}

func (p *pod) status() status.Member {
	p.t.Helper()
	command := p.exec(p.sidecarSpec(), entrypoint, "status", "--json")
	command.wait()
	var group status.Group
	check(p.t, json.Unmarshal([]byte(command.output()), &group))
	return group.Members[0]
}

func TestTheTwoGroupChartSplitsTheTopic(t *testing.T) {
	t.Parallel()
	g, dir := rig.New(t, 2), t.TempDir()
	r := render(t, chart, sample("two-groups"), jobs(t, g, dir), freePorts(t, "cleanup", "others"))
	cleanup, others := startPod(t, r, "tasks-cleanup", nil), startPod(t, r, "tasks-others", nil)

	g.Send(0, "kubernetes.cleanup-nodes", "hold", "c1")
	g.Send(0, "kubernetes.analyze-nodes", "a1", "a2")
	g.Send(1, "kubernetes.process-events", "p1")
	g.Send(1, "kubernetes.brand-new", "n1")
	keyless := g.Record(1, "", "none")
	keyless.Key = nil
	g.Kafka.Produce(t, keyless)
	awaitTasks(t, filepath.Join(dir, "others"), "a1", "a2", "p1", "n1", "none")
	awaitTasks(t, filepath.Join(dir, "cleanup"), "hold")

	if self := cleanup.status(); self.BufferLimit != 1048576 || self.Name != cleanup.name {
		t.Errorf("the sidecar is %q with a buffer of %d, want %q and 1048576", self.Name, self.BufferLimit, cleanup.name)
	}
	if log := cleanup.sidecar.output(); strings.Contains(log, "is not a setting") {
		t.Errorf("the chart sets what keyfan does not know:\n%s", log)
	}

	// A deploy: the running task finishes in the old pod, and the next one runs in the new.
	hook := cleanup.beginStop()
	next := startPod(t, render(t, chart, sample("two-groups"), jobs(t, g, dir), freePorts(t, "cleanup")), "tasks-cleanup", nil)
	awaitTasks(t, filepath.Join(dir, "cleanup"), "hold", "c1")
	if !hook.running() {
		t.Error("the worker's preStop ended while its task ran")
	}
	write(t, filepath.Join(dir, "release"), "")
	hook.wait()
	cleanup.worker.stop()
	cleanup.sidecar.stop()

	g.WaitCommit(0, 4)
	g.WaitCommit(1, 3)
	for _, p := range []*pod{next, others} {
		p.beginStop().wait()
		p.worker.stop()
		p.sidecar.stop()
	}
	awaitTasks(t, filepath.Join(dir, "cleanup"), "hold", "c1")
	awaitTasks(t, filepath.Join(dir, "others"), "a1", "a2", "p1", "n1", "none")
}

func TestTheChartsSecretsLogIn(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	issuer.Close()
	pair := issuer.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check(t, err)
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))
	k := kafkatest.Embedded(t, kfake.SeedTopics(1, "kubernetes", "kubernetes.dead"),
		kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "tasks", "one"), kfake.Superuser("SCRAM-SHA-512", "quota-admin", "two"))
	all := secrets{
		"kafka-ca/ca.crt":            cert,
		"kafka-client/tls.crt":       cert,
		"kafka-client/tls.key":       string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"kafka-tasks/password":       "one",
		"kafka-quota-admin/password": "two",
	}
	r := render(t, chart, sample("everything"), freePorts(t, "nodes"), values(t, fmt.Sprintf("kafka: {brokers: [%q]}", k.Brokers[0])))
	startPod(t, r, "tasks-nodes", all)

	sweep := newPod(t, r, "sweep", r.find(t, "CronJob", "tasks-quota-sweep").Spec.JobTemplate.Spec.Template, all)
	sweep.start(sweep.template.Spec.Containers[0]).wait()
}
