//go:build kafka

// Package quota_test runs `keyfan quota` against a real broker that enforces
// quotas on SASL clients.
package quota_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/test/kafkatest"
)

const (
	examples = "../../examples/quota/"
	password = "secret"
)

// scenarios run one after another, since defaults hold for the whole cluster.
var scenarios = []scenario{
	{"explain agrees with the throttle at each level", explainAgrees},
	{"an override outlives an apply", overrideOutlivesApply},
	{"a quarantine throttles every client of a user", quarantineThrottles},
	{"missing ACLs are named", missingACLs},
}

type scenario struct {
	name string
	run  func(cluster)
}

type cluster struct {
	*testing.T
	kafka    *kafkatest.Cluster
	id       string
	exporter string // the address of the broker's JMX exporter
}

func TestQuotas(t *testing.T) {
	kafkatest.Binary(t)
	users := []string{"admin", "alice", "noisy", "writer", "reader@corp", "sidecar"}
	for level := range 8 {
		users = append(users, fmt.Sprint("level", level+1))
	}
	var logins string
	for _, user := range users {
		logins += fmt.Sprintf(" %q=%q", "user_"+user, password)
	}
	c := cluster{exporter: fmt.Sprint("127.0.0.1:", kafkatest.FreePort(t))}
	agent := fmt.Sprintf("-javaagent:%s=%s:%sjmx-exporter.yaml", kafkatest.JMXExporter(t), c.exporter, examples)
	c.kafka = kafkatest.Start(t, kafkatest.Options{
		Listeners: map[string]string{"LOGIN": "SASL_PLAINTEXT"},
		Properties: map[string]string{
			"authorizer.class.name":                      "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":                                "User:ANONYMOUS;User:" + strings.Join(users, ";User:"),
			"sasl.enabled.mechanisms":                    "PLAIN",
			"listener.name.login.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required" + logins + " user_operator=" + password + ";",
		},
		JVMArgs: func(int) []string { return []string{agent} },
	})
	meta, err := c.kafka.Admin(t).BrokerMetadata(t.Context())
	if c.id = meta.Cluster; err != nil {
		t.Fatal(err)
	}
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			c.T = t
			s.run(c)
		})
	}
}

func (c cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c cluster) ctx() context.Context {
	ctx, cancel := context.WithTimeout(c.Context(), kafkatest.Patience)
	c.Cleanup(cancel)
	return ctx
}

// command is keyfan, logged in as a user through its variables alone, as in a CronJob.
func (c cluster) command(ctx context.Context, user string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, kafkatest.Binary(c), args...)
	cmd.Env = []string{
		"KEYFAN_BROKERS=" + c.kafka.Listener("LOGIN")[0], "GORACE=atexit_sleep_ms=0",
		"KEYFAN_SASL_MECHANISM=plain", "KEYFAN_SASL_USERNAME=" + user, "KEYFAN_SASL_PASSWORD=" + password,
	}
	return cmd
}

// quota runs `keyfan quota` as the admin, and requires success.
func (c cluster) quota(line string) []byte {
	c.Helper()
	var stderr bytes.Buffer
	cmd := c.command(c.ctx(), "admin", strings.Fields("quota "+line)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		c.Fatalf("keyfan quota %s: %v\n%s%s", line, err, out, &stderr)
	}
	return out
}

func (c cluster) quotaJSON(line string, into any) {
	c.Helper()
	c.must(json.Unmarshal(c.quota(line+" --json"), into))
}

func (c cluster) file(name, content string) string {
	path := filepath.Join(c.TempDir(), name)
	c.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c cluster) policy(content string) string {
	return c.file("policy.yaml", "cluster_id: '"+c.id+"'\n"+content)
}

// set changes both byte rates of an entity without keyfan. Zero removes them.
func (c cluster) set(e quota.Entity, value float64) {
	var entry kadm.AlterClientQuotaEntry
	for kind, name := range map[string]string{"user": e.User, "client-id": e.Client} {
		if name == quota.Default {
			entry.Entity = append(entry.Entity, kadm.ClientQuotaEntityComponent{Type: kind})
		} else if name != "" {
			entry.Entity = append(entry.Entity, kadm.ClientQuotaEntityComponent{Type: kind, Name: &name})
		}
	}
	for _, key := range []quota.Key{quota.ProducerByteRate, quota.ConsumerByteRate} {
		entry.Ops = append(entry.Ops, kadm.AlterClientQuotaOp{Key: string(key), Value: value, Remove: value == 0})
	}
	altered, err := c.kafka.Admin(c).AlterClientQuotas(c.ctx(), []kadm.AlterClientQuotaEntry{entry})
	c.must(err)
	c.must(altered[0].Err)
}

// settle waits until the broker enforces all changes so far: it takes in its
// metadata in order, and a new topic comes after them.
func (c cluster) settle() { c.kafka.Topic(c, 1) }

// client is franz-go, logged in. It reports the throttles that it meets.
func (c cluster) client(user, id string, opts ...kgo.Opt) (*kgo.Client, throttles) {
	met := make(throttles, 1)
	return c.kafka.Client(c, append(opts,
		kgo.SeedBrokers(c.kafka.Listener("LOGIN")...), kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()), kgo.ClientID(id),
		kgo.WithHooks(met), kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableFetchSessions(),
	)...), met
}

type throttles chan time.Duration

func (t throttles) OnBrokerThrottle(_ kgo.BrokerMetadata, d time.Duration, _ bool) {
	if d > 2*time.Second { // request_percentage delays by a second at most
		select {
		case t <- d:
		default:
		}
	}
}

// probeSize is over twelve seconds' worth of any quota that is probed.
const probeSize = 900_000

// probe moves one large record, and works out the quota from the throttle:
// the broker delays by the time that the bytes should have taken, less its
// window of ten to eleven seconds. A consumer's topic must hold such a record.
func (c cluster) probe(user, id, topic string, key quota.Key) float64 {
	c.Helper()
	var opt kgo.Opt = kgo.DefaultProduceTopic(topic)
	if key == quota.ConsumerByteRate {
		opt = kgo.ConsumeTopics(topic)
	}
	client, met := c.client(user, id, opt)
	defer client.Close()
	if key == quota.ProducerByteRate {
		c.must(client.ProduceSync(c.ctx(), kgo.SliceRecord(make([]byte, probeSize))).FirstErr())
	}
	select {
	case d := <-met:
		return probeSize / (d.Seconds() + 10.5)
	case <-c.ctx().Done():
		c.Fatalf("user %s, client %s met no throttle for %s", user, id, key)
		return 0
	}
}
