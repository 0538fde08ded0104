//go:build kafka && tools

package quota_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/showback"
	"github.com/keyfan/keyfan/test/kafkatest"
)

func init() {
	scenarios = append(scenarios, scenario{"report agrees with what clients moved", reportAgrees})
}

func TestOnlyASustainedThrottleFiresTheAlert(t *testing.T) {
	if out, err := exec.Command("promtool", "test", "rules", examples+"alerts_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

const reportPolicy = `
defaults: {user: {producer_byte_rate: 10MB/s, consumer_byte_rate: 10MB/s, request_percentage: 500%}}
tenants:
  writers: {cost_centre: "4711", users: [writer], limits: {producer_byte_rate: 5MB/s}}
  readers: {users: [reader@corp], clients: {"app, v2": {consumer_byte_rate: 10MB/s}}}
  sidecars: {users: [sidecar]}
  throttled: {users: [noisy], limits: {producer_byte_rate: 10kB/s}}
`

func reportAgrees(c cluster) {
	policy := c.policy(reportPolicy)
	c.quota("apply -f " + policy)
	exported := c.quota("export -f " + policy)
	limits := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_, _ = w.Write(exported)
	}))
	defer limits.Close()
	topic, sidecar := c.kafka.Topic(c, 1), fmt.Sprint("127.0.0.1:", kafkatest.FreePort(c))
	c.background(c.command(c.Context(), "sidecar", "run", "--topic", topic, "--group", "g", "--keys", "none",
		"--admin", sidecar, "--socket", filepath.Join(c.shortDir(), "s")))
	p := c.prometheus(c.exporter, sidecar, limits.Listener.Addr().String())
	p.await("count(up == 1) == 3 and count(keyfan_group_joined == 1)")
	start := time.Now()

	const records, size = 100, 100_000
	writer, _ := c.client("writer", "w", kgo.DefaultProduceTopic(topic))
	reader, _ := c.client("reader@corp", "app, v2", kgo.ConsumeTopics(topic))
	c.probe("noisy", "n", c.kafka.Topic(c, 1), quota.ProducerByteRate)
	for range records {
		c.must(writer.ProduceSync(c.ctx(), kgo.SliceRecord(make([]byte, size))).FirstErr())
		c.must(reader.PollFetches(c.ctx()).Err())
		time.Sleep(50 * time.Millisecond) // steady traffic, over several of the broker's windows
	}
	p.checkDashboard()
	p.await(`ALERTS{alertname="KafkaClientThrottled", user="noisy"} unless on () ALERTS{user="writer"}`)
	p.await(`kafka_quota_produce_bytes_per_second{user="writer"} == 0 and on () max(kafka_quota_fetch_bytes_per_second) < 1000`)

	line := fmt.Sprintf("report -f %s --prometheus %s --since %d", policy, p.url, start.Unix()-2)
	var report showback.Report
	c.quotaJSON(line, &report)
	c.Logf("the clients moved %d bytes each way\n%s", records*size, c.quota(line))
	rows := map[string]*showback.Row{}
	for _, row := range report.Tenants {
		rows[row.Tenant] = row
	}
	// Brokers publish only windowed rates, and a missed scrape loses a part of their integral.
	for what, got := range map[string]float64{
		"bytes in":               rows["writers"].BytesIn,
		"bytes out":              rows["readers"].BytesOut,
		"bytes out to keyfan":    rows["sidecars"].BytesOut,
		"bytes read by keyfan":   rows["sidecars"].SidecarBytes,
		"share of quota, scaled": rows["writers"].QuotaShare[quota.ProducerByteRate] * 5e6 * report.To.Sub(report.From).Seconds(),
	} {
		if c.Logf("%s: %.0f", what, got); !near(got, records*size, 0.15) {
			c.Errorf("%s: %.0f, want about %d", what, got, records*size)
		}
	}
	if w := rows["writers"]; w.BytesOut != 0 || w.RequestSeconds <= 0 || w.ThrottledSeconds != 0 || rows["throttled"].ThrottledSeconds <= 0 {
		c.Errorf("writers: %+v; throttled: %+v", w, rows["throttled"])
	}
	var long showback.Report // a long period takes other queries, here in steps of 6 s
	c.quotaJSON(line+" --since 5h", &long)
	if got := long.Tenants[len(long.Tenants)-1]; got.Tenant != "writers" || !near(got.BytesIn, records*size, 0.5) {
		c.Errorf("over five hours: %+v", got)
	}
	if csv := string(c.quota(line + " --format csv")); !strings.Contains(csv, ",writers,4711,writer,") {
		c.Errorf("the CSV is:\n%s", csv)
	}
}

// shortDir keeps a socket's path within its limit.
func (c cluster) shortDir() string {
	dir, err := os.MkdirTemp("", "keyfan")
	c.must(err)
	c.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// background runs a program whose context ends with the test.
func (c cluster) background(cmd *exec.Cmd) {
	var log strings.Builder
	cmd.Stderr = &log
	c.must(cmd.Start())
	c.Cleanup(func() {
		if _ = cmd.Wait(); c.Failed() {
			c.Logf("%s:\n%s", cmd.Path, &log)
		}
	})
}

type prometheus struct {
	cluster
	url string
}

func (c cluster) prometheus(targets ...string) prometheus {
	address := fmt.Sprint("127.0.0.1:", kafkatest.FreePort(c))
	alerts, err := filepath.Abs(examples + "alerts.yaml")
	c.must(err)
	config := c.file("prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: ['%s']
scrape_configs:
  - {job_name: all, static_configs: [{targets: ['%s']}]}
`, alerts, strings.Join(targets, "', '")))
	c.background(exec.CommandContext(c.Context(), "prometheus", "--config.file", config, "--storage.tsdb.path", c.TempDir(), "--web.listen-address", address))
	return prometheus{c, "http://" + address}
}

// await waits until a query has a result.
func (p prometheus) await(query string) {
	p.Helper()
	kafkatest.Eventually(p, query, func() bool {
		resp, err := http.PostForm(p.url+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []any }
		}
		if json.NewDecoder(resp.Body).Decode(&answer); answer.Error != "" { //nolint:errcheck // it answers in text while it starts
			p.Fatalf("%s: %s", query, answer.Error)
		}
		return len(answer.Data.Result) > 0
	})
}

// checkDashboard requires data from every query of the dashboard.
func (p prometheus) checkDashboard() {
	data, err := os.ReadFile(examples + "dashboard.json")
	p.must(err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if p.must(json.Unmarshal(data, &dashboard)); len(dashboard.Panels) == 0 {
		p.Fatal("the dashboard has no panels")
	}
	variables := strings.NewReplacer("$tenant", ".+", "$broker", ".+", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			p.await("last_over_time((" + variables.Replace(target.Expr) + ")[1m:1s])")
		}
	}
}
