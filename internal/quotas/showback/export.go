package showback

import (
	"cmp"
	"io"
	"net/url"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/amount"
	"github.com/keyfan/keyfan/internal/quotas/policy"
)

// Export writes tenants and quotas as Prometheus metrics, labelled to join the
// brokers' meters. Brokers publish use, but neither of these. The policy may be nil.
func Export(w io.Writer, p *policy.Policy, entries quota.Table) error {
	tenants := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "keyfan_quota_tenant_info", Help: "The tenant that a user belongs to.",
	}, []string{"tenant", "cost_centre", "user"})
	limits := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "keyfan_quota_limit", Help: "The quota per broker of a user, or of one of its clients.",
	}, []string{"user", "client_id", "key"})

	clients := map[string][]string{} // by user
	for slot := range entries {
		clients[slot.User] = append(clients[slot.User], slot.Client)
	}
	if p != nil {
		for _, t := range p.Tenants {
			for _, user := range t.Users {
				clients[user] = append(clients[user], "")
			}
		}
	}
	for user, own := range clients {
		if user == "" || user == quota.Default {
			continue
		}
		t, _ := p.TenantOf(user)
		tenants.WithLabelValues(cmp.Or(t.Name, strings.ToValidUTF8(user, "?")), t.CostCentre, meterUser(user)).Set(1)
		for _, client := range append(append(own, "", quota.Default), clients[quota.Default]...) {
			for _, key := range quota.Keys() {
				if limit, ok := Allowance(entries, quota.Entity{User: user, Client: client}, key); ok && limit < amount.Unlimited {
					limits.WithLabelValues(meterUser(user), strings.ToValidUTF8(client, "?"), string(key)).Set(limit)
				}
			}
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(tenants, limits)
	families, err := registry.Gather()
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToText(w, families[i])
	}
	return err
}

// meterUser escapes a user as brokers do in their metrics.
func meterUser(user string) string {
	return strings.NewReplacer("+", "%20", "~", "%7E").Replace(url.QueryEscape(user))
}
