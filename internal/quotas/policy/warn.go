package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/amount"
)

// skewed is the part of a cluster total below which the plan warns.
const skewed = 0.8

// Leaders counts the partitions that each broker leads.
type Leaders map[int32]int

// Spread is how many brokers' worth of a quota a client gets that uses all
// partitions evenly: the broker that leads the most sets the pace.
func (l Leaders) Spread() float64 {
	total, most := 0, 1
	for _, n := range l {
		total, most = total+n, max(most, n)
	}
	return float64(total) / float64(most)
}

// Outcome is a cluster as it would be once a policy is applied.
type Outcome struct {
	Brokers int
	Topics  map[string]Leaders
	Managed quota.Table // the policy's entries
	All     quota.Table // those and the unmanaged ones
}

// Warnings lists what may not work as the policy's author expects.
func (p *Policy) Warnings(o Outcome) []string {
	return slices.Concat(p.notes, doubtfulEntries(o), p.oversubscribed(o), p.skewedLeaders(o))
}

func doubtfulEntries(o Outcome) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	for _, slot := range slices.SortedFunc(maps.Keys(o.All), quota.Slot.Compare) {
		if bare, prefixed := amount.Bare(slot.User); prefixed {
			warn("%s of %s never matches: a quota's user has no prefix, so it would have to be %q", slot.Key, slot.Entity, bare)
			continue
		}
		// Those who fall under no more specific name are the entry's best chance.
		matches := o.All.Match(slot.User, slot.Client, slot.Key)
		if matches[0].Slot != slot {
			warn("%s of %s never applies: %s shadows it", slot.Key, slot.Entity, matches[0].Entity)
			continue
		}
		if _, managed := o.Managed[slot]; managed {
			continue
		}
		for _, below := range matches[1:] {
			if _, managed := o.Managed[below.Slot]; managed {
				warn("%s of %s (%s) is not in the policy and shadows %s (%s)", slot.Key, slot.Entity,
					amount.Format(slot.Key, &matches[0].Value), below.Entity, amount.Format(slot.Key, &below.Value))
				break
			}
		}
	}
	return warnings
}

// oversubscribed adds up what the tenants' users and clients may take at once.
func (p *Policy) oversubscribed(o Outcome) (warnings []string) {
	for _, key := range quota.Keys() {
		capacity, ok := p.Capacity[key]
		if !ok {
			continue
		}
		sum, tenanted := 0.0, map[string]bool{}
		for _, t := range p.Tenants {
			for _, user := range t.Users {
				tenanted[user] = true
				if matches := o.All.Match(user, quota.Default, key); len(matches) > 0 {
					sum += matches[0].Value
				} else {
					warnings = append(warnings, fmt.Sprintf("user %q of tenant %q has no %s, and can take a broker's whole capacity", user, t.Name, key))
				}
			}
		}
		for slot, value := range o.All {
			if slot.Key == key && slot.Level() == 1 && tenanted[slot.User] {
				sum += value
			}
		}
		if sum > capacity*1.001 { // beyond rounding
			warnings = append(warnings, fmt.Sprintf("%s is oversubscribed: tenants may take %s of a broker that has %s after headroom",
				key, amount.Format(key, new(amount.Round(key, sum))), amount.Format(key, new(amount.Round(key, capacity)))))
		}
	}
	return warnings
}

// skewedLeaders looks at the topics that tenants list, and at the whole
// cluster for a tenant that has a cluster total and lists none.
func (p *Policy) skewedLeaders(o Outcome) (warnings []string) {
	everything := Leaders{}
	for _, leaders := range o.Topics {
		for broker, n := range leaders {
			everything[broker] += n
		}
	}
	for _, t := range p.Tenants {
		check := func(what string, leaders Leaders) {
			if part := leaders.Spread() / float64(max(o.Brokers, 1)); part < skewed && len(leaders) > 0 {
				warnings = append(warnings, fmt.Sprintf("the leaders of %s are skewed: using its partitions evenly, tenant %q gets %.0f%% of its quota summed over %d brokers",
					what, t.Name, 100*part, o.Brokers))
			}
		}
		for _, topic := range t.Topics {
			leaders, ok := o.Topics[topic]
			if !ok {
				warnings = append(warnings, fmt.Sprintf("topic %q of tenant %q does not exist, or this principal lacks the ACL Describe on it", topic, t.Name))
			}
			check(fmt.Sprintf("topic %q", topic), leaders)
		}
		if len(t.Topics) == 0 && slices.ContainsFunc(slices.Collect(maps.Values(t.Limits)), func(l Limit) bool { return l.Cluster }) {
			check("the cluster", everything)
		}
	}
	return warnings
}
