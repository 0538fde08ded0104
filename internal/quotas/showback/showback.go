// Package showback works out what each tenant used, from the brokers' and
// keyfan's metrics in Prometheus.
package showback

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/amount"
	"github.com/keyfan/keyfan/internal/quotas/policy"
)

// NoUser names the row for traffic that the metrics tie to no user.
const NoUser = "(no user)"

// Report is the use over a period.
type Report struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Tenants  []*Row    `json:"tenants"`
	Warnings []string  `json:"warnings"`
}

// Row is one tenant, or one user that is in no tenant.
type Row struct {
	Tenant         string   `json:"tenant"`
	CostCentre     string   `json:"cost_centre"`
	Users          []string `json:"users"`
	BytesIn        float64  `json:"bytes_in"`
	BytesOut       float64  `json:"bytes_out"`
	RequestSeconds float64  `json:"request_seconds"`
	// ThrottledSeconds adds up, over its users, the time during which a broker reported a throttle.
	ThrottledSeconds float64 `json:"throttled_seconds"`
	// QuotaShare is, by key, the mean use of the most used allowance on its
	// busiest broker, as a fraction of today's quota.
	QuotaShare map[quota.Key]float64 `json:"quota_share"`
	// The rest is from the tenant's keyfan sidecars.
	SidecarBytes           float64 `json:"keyfan_fetch_bytes"`
	SidecarThrottleSeconds float64 `json:"keyfan_throttle_seconds"`
	SidecarPacedSeconds    float64 `json:"keyfan_paced_seconds"`
}

// Build asks Prometheus about a period. The policy may be nil.
func Build(ctx context.Context, source *Source, from, to time.Time, p *policy.Policy, entries quota.Table) (Report, error) {
	report := Report{From: from.UTC(), To: to.UTC(), Tenants: []*Row{}, Warnings: []string{}}
	q := period{source, to, to.Sub(from)}
	rows := rows{policy: p, byName: map[[2]string]*Row{}}
	if p != nil {
		for _, t := range p.Tenants {
			rows.of(t.Users[0])
		}
	}
	found := 0
	for _, m := range []struct {
		name string
		key  quota.Key
		add  func(*Row, float64)
	}{
		{"bytes_in", quota.ProducerByteRate, func(r *Row, v float64) { r.BytesIn += v }},
		{"bytes_out", quota.ConsumerByteRate, func(r *Row, v float64) { r.BytesOut += v }},
		{"request_time", quota.RequestPercentage, func(r *Row, v float64) { r.RequestSeconds += v / 100 }},
	} {
		samples, err := q.ask(ctx, q.integral(m.name))
		if err != nil {
			return report, err
		}
		if found += len(samples); len(samples) == 0 {
			report.Warnings = append(report.Warnings, "Prometheus has no "+source.series(m.name)+" in this period: brokers measure a user only for keys that have a quota")
		}
		for _, s := range samples {
			row := rows.of(s.User)
			m.add(row, s.value)
			if limit, ok := Allowance(entries, s.Entity, m.key); ok && limit < amount.Unlimited {
				row.QuotaShare[m.key] = max(row.QuotaShare[m.key], s.value/q.length.Seconds()/limit)
			}
		}
	}
	for _, m := range []struct {
		query query
		add   func(*Row, float64)
	}{
		{q.throttled(), func(r *Row, v float64) { r.ThrottledSeconds += v }},
		{q.sidecar("keyfan_fetch_bytes_total"), func(r *Row, v float64) { r.SidecarBytes += v }},
		{q.sidecar("keyfan_throttle_seconds_total"), func(r *Row, v float64) { r.SidecarThrottleSeconds += v }},
		{q.sidecar("keyfan_paced_seconds_total"), func(r *Row, v float64) { r.SidecarPacedSeconds += v }},
	} {
		samples, err := q.ask(ctx, m.query)
		if err != nil {
			return report, err
		}
		found += len(samples)
		for _, s := range samples {
			m.add(rows.of(s.User), s.value)
		}
	}
	if found == 0 {
		return report, errNothing
	}
	report.Tenants = slices.SortedFunc(maps.Values(rows.byName), func(a, b *Row) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), slices.Compare(a.Users, b.Users))
	})
	return report, nil
}

type rows struct {
	policy *policy.Policy
	byName map[[2]string]*Row // by tenant, or else by user
}

func (r rows) of(user string) *Row {
	t, ok := r.policy.TenantOf(user)
	id := [2]string{t.Name, ""}
	if !ok {
		id, t = [2]string{"", user}, policy.Tenant{Name: cmp.Or(user, NoUser), Users: []string{}}
		if user != "" {
			t.Users = []string{user}
		}
	}
	if r.byName[id] == nil {
		r.byName[id] = &Row{Tenant: t.Name, CostCentre: t.CostCentre, Users: t.Users, QuotaShare: map[quota.Key]float64{}}
	}
	return r.byName[id]
}

// Allowance is the quota behind one of a broker's meters. A meter has only the
// parts that its entry has: a user's entry gives one meter for all its clients.
func Allowance(entries quota.Table, meter quota.Entity, key quota.Key) (float64, bool) {
	for _, m := range entries.Match(meter.User, meter.Client, key) {
		if (m.User == "") == (meter.User == "") && (m.Client == "") == (meter.Client == "") {
			return m.Value, true
		}
	}
	return 0, false
}
