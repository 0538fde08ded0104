//go:build kafka

package quota_test

import (
	"crypto/rand"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/admin"
)

func near(got, want, tolerance float64) bool { return math.Abs(got/want-1) <= tolerance }

// explainAgrees gives the nth user entries at level n and all below. The values
// are a quarter or more apart and out of order, so that no other rule fits.
func explainAgrees(c cluster) {
	values := []float64{20_000, 8_000, 40_000, 12_500, 26_000, 10_000, 32_000, 16_000}
	topics := map[quota.Key]string{quota.ProducerByteRate: c.kafka.Topic(c, 1), quota.ConsumerByteRate: c.kafka.Topic(c, 1)}
	c.kafka.Produce(c, &kgo.Record{Topic: topics[quota.ConsumerByteRate], Value: incompressible(probeSize)})
	var made []quota.Entity
	for level := 8; level >= 1; level-- {
		const d = quota.Default
		user, id := fmt.Sprint("level", level), fmt.Sprint("client", level)
		for i, e := range [][2]string{{user, id}, {user, d}, {user, ""}, {d, id}, {d, d}, {d, ""}, {"", id}, {"", d}} {
			if entity := (quota.Entity{User: e[0], Client: e[1]}); i+1 >= level && !slices.Contains(made, entity) {
				c.set(entity, values[i])
				made = append(made, entity)
			}
		}
		c.settle()
		var x admin.Explanation
		c.quotaJSON("explain --user "+user+" --client-id "+id, &x)
		for _, r := range x.Quotas[:2] {
			met := c.probe(user, id, topics[r.Key], r.Key)
			c.Logf("level %d, %s: explain says %.0f, the client meets %.0f", level, r.Key, r.InForce.Value, met)
			if r.InForce.Level != level || len(r.Shadows) != 8-level || !near(met, r.InForce.Value, 0.05) {
				c.Errorf("level %d: explain says %+v, shadowing %d entries", level, *r.InForce, len(r.Shadows))
			}
		}
	}
	for _, entity := range made {
		c.set(entity, 0)
	}
}

var describedRate = regexp.MustCompile(`'(alice|by-hand)' are .*consumer_byte_rate=([\d.E]+)`)

func overrideOutlivesApply(c cluster) {
	expect := func(step, alice string) {
		c.Helper()
		got := map[string]string{}
		out := c.kafka.Tool(c, "ConfigCommand", "--describe", "--entity-type", "users")
		for _, m := range describedRate.FindAllStringSubmatch(out, -1) {
			got[m[1]] = m[2]
		}
		c.Logf("after %s, kafka-configs shows %v", step, got)
		if got["alice"] != alice || got["by-hand"] != "777000.0" {
			c.Fatalf("want %s for alice, and the other entry unchanged:\n%s", alice, out)
		}
	}
	apply := func(rate string) {
		c.quota("apply -f " + c.policy("tenants: {a: {users: [alice], limits: {consumer_byte_rate: "+rate+"}}}"))
	}
	c.set(quota.Entity{User: "by-hand"}, 777_000)
	apply("1MB/s")
	expect("apply", "1000000.0")

	c.quota("override --user alice --consumer-byte-rate 9MB/s --for 1h --reason backfill")
	expect("override", "9000000.0")
	apply("2MB/s")
	c.quota("sweep")
	expect("another apply and an early sweep", "9000000.0")

	// The first override gives way to one that is about to expire, however slow this machine is.
	var list struct{ Overrides []struct{ ID int } }
	c.quotaJSON("list", &list)
	var short admin.Result
	c.quotaJSON("override --user alice --consumer-byte-rate 8MB/s --for 3s --reason short", &short)
	c.quota(fmt.Sprint("revert ", list.Overrides[0].ID))
	time.Sleep(time.Until(short.Override.Expires))
	var sweeps errgroup.Group
	for range 3 {
		sweeps.Go(c.command(c.ctx(), "admin", "quota", "sweep").Run)
	}
	c.must(sweeps.Wait())
	expect("three sweeps at once", "2000000.0")
	if history := string(c.quota("list --history")); strings.Count(history, " restore ") != 2 {
		c.Errorf("want each override restored once:\n%s", history)
	}
}

func quarantineThrottles(c cluster) {
	topic := c.kafka.Topic(c, 1)
	c.set(quota.Entity{User: "noisy", Client: "favoured"}, 50e6)
	var result admin.Result
	c.quotaJSON("quarantine --user noisy --for 1h --reason flood", &result)
	c.settle()
	for _, id := range []string{"favoured", "renamed"} {
		if met := c.probe("noisy", id, topic, quota.ProducerByteRate); !near(met, 1000, 0.05) {
			c.Errorf("client %s meets a quota of %.0f", id, met)
		}
	}
	c.quota(fmt.Sprint("revert ", result.Override.ID))
	var x admin.Explanation
	c.quotaJSON("explain --user noisy --client-id favoured", &x)
	if r := x.Quotas[0]; r.InForce.Value != 50e6 || len(r.Shadows) > 0 || x.Quotas[2].InForce != nil {
		c.Errorf("after the revert: %+v", x)
	}
}

// missingACLs grants what each refusal names, until an override goes through.
func missingACLs(c cluster) {
	const journal = "acl-journal"
	acl := func(op kadm.ACLOperation) *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:operator").AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(op)
	}
	run := func(line string) (string, error) {
		out, err := c.command(c.ctx(), "operator", strings.Fields("quota "+line+" --user u --journal "+journal)...).CombinedOutput()
		return string(out), err
	}
	if out, err := run("explain"); err == nil || !strings.Contains(out, "DescribeConfigs on the cluster") {
		c.Errorf("explain without ACLs: %v\n%s", err, out)
	}
	const override = "override --request-percentage 50 --for 1h --reason r"
	for _, step := range []struct {
		named string
		grant *kadm.ACLBuilder
	}{
		{`Read on topic "` + journal, acl(kadm.OpRead).Topics(journal)},
		{"DescribeConfigs on the cluster", acl(kadm.OpDescribeConfigs).Clusters()},
		{"AlterConfigs on the cluster", acl(kadm.OpAlterConfigs).Clusters()},
		{`Create on topic "` + journal, acl(kadm.OpCreate).Topics(journal)},
		{`DescribeConfigs on topic "` + journal, acl(kadm.OpDescribeConfigs).Topics(journal)},
		{`Write on topic "` + journal, acl(kadm.OpWrite).Topics(journal)},
	} {
		if out, err := run(override); err == nil || !strings.Contains(out, step.named) {
			c.Fatalf("want a refusal that names %s: %v\n%s", step.named, err, out)
		}
		created, err := c.kafka.Admin(c).CreateACLs(c.ctx(), step.grant)
		c.must(err)
		c.must(created[0].Err)
		c.settle()
	}
	if out, err := run(override); err != nil {
		c.Errorf("with every ACL: %v\n%s", err, out)
	}
}

func incompressible(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b) // it never fails
	return b
}
