package admin

import (
	"context"
	"fmt"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/quotas/amount"
	"github.com/keyfan/keyfan/internal/quotas/policy"
)

// Explanation says which quotas hold for one client.
type Explanation struct {
	quota.Entity
	Topic string `json:"topic,omitempty"`
	// Leaders counts the topic's partitions by the broker that leads them.
	Leaders  policy.Leaders `json:"leaders,omitempty"`
	Quotas   []Ruling       `json:"quotas"`
	Warnings []string       `json:"warnings"`
}

// Ruling is the outcome for one key.
type Ruling struct {
	Key quota.Key `json:"key"`
	// InForce is nil where nothing limits the client.
	InForce    *Source     `json:"in_force"`
	Shadows    []Source    `json:"shadows"`
	Throughput *Throughput `json:"throughput,omitempty"`
}

// Source is an entry that matches the client.
type Source struct {
	quota.Entity
	Level int     `json:"level"`
	Value float64 `json:"value"`
	// Override is the id of the override that set the value.
	Override int64 `json:"override,omitempty"`
}

// Throughput is the bytes a second that a per-broker quota allows on a topic.
type Throughput struct {
	// Even holds where all partitions carry the same traffic.
	Even float64 `json:"even"`
	// Most holds where every leader is used to the full.
	Most float64 `json:"most"`
}

// Explain rules on each key for a client, and on a topic if one is named.
func (a *Admin) Explain(ctx context.Context, who quota.Entity, topic string) (Explanation, error) {
	x := Explanation{Entity: who, Topic: topic, Warnings: []string{}}
	actual, err := a.Entries(ctx)
	if err != nil {
		return x, err
	}
	if err := a.read(ctx); err != nil {
		x.Warnings = append(x.Warnings, fmt.Sprintf("cannot tell which values are overrides: %v", err))
	}
	if topic != "" {
		t, err := a.client.Topic(ctx, topic)
		if err != nil {
			return x, wire.Needs(err, "Describe", "topic", topic)
		}
		x.Leaders = policy.Leaders{}
		for _, p := range t.Partitions {
			if p.Leader >= 0 {
				x.Leaders[p.Leader]++
			}
		}
	}
	for _, key := range quota.Keys() {
		x.Quotas = append(x.Quotas, a.rule(actual.Match(who.User, who.Client, key), key, x.Leaders))
		if stray := actual.Match("User:"+who.User, who.Client, key); len(stray) > 0 && stray[0].Level() <= 3 {
			x.Warnings = append(x.Warnings, fmt.Sprintf("%s of %s never matches: a quota's user has no prefix", key, stray[0].Entity))
		}
	}
	return x, nil
}

func (a *Admin) rule(matches []quota.Entry, key quota.Key, leaders policy.Leaders) Ruling {
	r := Ruling{Key: key, Shadows: []Source{}}
	for i, m := range matches {
		s := Source{Entity: m.Entity, Level: m.Level(), Value: m.Value}
		if o := a.state.Holder(m.Slot, a.now()); o != nil && amount.Equal(a.state.Want(m.Slot, a.now()), &m.Value) {
			s.Override = o.ID
		}
		if i == 0 {
			r.InForce = &s
		} else {
			r.Shadows = append(r.Shadows, s)
		}
	}
	if r.InForce != nil && leaders != nil && amount.Bytes(key) && r.InForce.Value < amount.Unlimited {
		r.Throughput = &Throughput{Even: r.InForce.Value * leaders.Spread(), Most: r.InForce.Value * float64(len(leaders))}
	}
	return r
}
