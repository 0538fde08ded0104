// Package policy is quotas as code: it reads the policy file, works out the
// entries that it stands for, and finds what is doubtful about them. It is pure.
package policy

import (
	"slices"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/amount"
)

// Policy is a checked policy file.
type Policy struct {
	ClusterID string
	// Capacity is what one broker can give, less the headroom.
	Capacity  map[quota.Key]float64
	Defaults  map[quota.Entity]Limits
	Protected []string
	Tenants   []Tenant // by name

	notes []string // warnings from reading the file
}

// Tenant is a team. Its limits are split evenly among its users, since Kafka
// has no quota for a set of users.
type Tenant struct {
	Name, CostCentre string
	Users            []string
	Topics           []string // only for the warning about skewed leaders
	Limits           Limits
	// Clients have allowances of their own, beside their user's.
	Clients map[quota.Entity]Limits
}

// Limits holds a limit for some of the keys.
type Limits map[quota.Key]Limit

// Limit is a value per broker, or for the whole cluster.
type Limit struct {
	Value   float64
	Cluster bool
}

// Entries are the entries that the policy stands for on a cluster of that many
// brokers. A protected principal gets an unlimited entry for each key that has
// a default, unless keeps says that its own entry is to stay.
func (p *Policy) Entries(brokers int, keeps func(quota.Slot) bool) quota.Table {
	t := quota.Table{}
	for entity, limits := range p.Defaults {
		limits.put(t, entity, brokers, 1)
		for key := range limits {
			for _, user := range p.Protected {
				if slot := (quota.Slot{Entity: quota.Entity{User: user}, Key: key}); !keeps(slot) {
					t[slot] = amount.Unlimited
				}
			}
		}
	}
	for _, tenant := range p.Tenants {
		for _, user := range tenant.Users {
			tenant.Limits.put(t, quota.Entity{User: user}, brokers, len(tenant.Users))
		}
		for entity, limits := range tenant.Clients {
			limits.put(t, entity, brokers, 1)
		}
	}
	return t
}

func (l Limits) put(t quota.Table, entity quota.Entity, brokers, users int) {
	for key, limit := range l {
		value := limit.Value
		if value < amount.Unlimited {
			if limit.Cluster {
				value /= float64(max(brokers, 1))
			}
			value = amount.Round(key, value/float64(users))
		}
		t[quota.Slot{Entity: entity, Key: key}] = value
	}
}

// TenantOf finds the tenant that has a user. A nil policy has none.
func (p *Policy) TenantOf(user string) (Tenant, bool) {
	if p != nil {
		for _, t := range p.Tenants {
			if slices.Contains(t.Users, user) {
				return t, true
			}
		}
	}
	return Tenant{}, false
}
