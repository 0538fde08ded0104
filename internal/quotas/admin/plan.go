package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/amount"
	"github.com/keyfan/keyfan/internal/quotas/journal"
	"github.com/keyfan/keyfan/internal/quotas/policy"
)

// Plan is the difference between a cluster and a policy.
type Plan struct {
	ClusterID string `json:"cluster_id"`
	Brokers   int    `json:"brokers"`
	// Drift says whether an apply has anything to do.
	Drift bool   `json:"drift"`
	Steps []Step `json:"steps"`
	// Protected is the new list, and is nil where it stays as it is.
	Protected []string `json:"protected,omitzero"`
	// Unmanaged counts the entries that an apply leaves alone.
	Unmanaged int      `json:"unmanaged"`
	Warnings  []string `json:"warnings"`
}

// Step changes a slot's baseline. Where the two values are equal, the entry is
// only taken under management, or let go.
type Step struct {
	journal.Change
	// HeldBy is the override that keeps the slot as it is for now.
	HeldBy int64 `json:"held_by,omitempty"`
}

// Plan compares the cluster with a policy, and changes nothing.
func (a *Admin) Plan(ctx context.Context, p *policy.Policy) (Plan, error) {
	brokers, err := a.Brokers(ctx, p)
	if err != nil {
		return Plan{}, err
	}
	topics, err := a.topics(ctx)
	if err != nil {
		return Plan{}, err
	}
	actual, err := a.look(ctx)
	if err != nil {
		return Plan{}, err
	}
	rest := a.state.AtRest(actual)
	managed := p.Entries(brokers, func(slot quota.Slot) bool {
		return amount.Of(rest, slot) != nil && !a.state.Owns(slot)
	})
	after := maps.Clone(rest)
	maps.DeleteFunc(after, func(slot quota.Slot, _ float64) bool { return a.state.Owns(slot) })
	maps.Copy(after, managed)

	plan := Plan{ClusterID: p.ClusterID, Brokers: brokers, Steps: []Step{}, Unmanaged: len(after) - len(managed)}
	slots := map[quota.Slot]bool{}
	for _, c := range slices.Concat(difference(rest, after), difference(a.state.Managed, managed)) {
		slots[c.Slot] = true
	}
	for _, slot := range slices.SortedFunc(maps.Keys(slots), quota.Slot.Compare) {
		step := Step{Change: journal.Change{Slot: slot, Previous: amount.Of(rest, slot), Value: amount.Of(after, slot)}}
		if o := a.state.Holder(slot, a.now()); o != nil {
			step.HeldBy = o.ID
		}
		plan.Steps = append(plan.Steps, step)
	}
	if !slices.Equal(p.Protected, a.state.Protected) {
		plan.Protected = append([]string{}, p.Protected...)
	}
	plan.Drift = len(plan.Steps) > 0 || plan.Protected != nil
	plan.Warnings = append([]string{}, p.Warnings(policy.Outcome{Brokers: brokers, Topics: topics, Managed: managed, All: after})...)
	for _, o := range a.state.Open {
		if !o.Live(a.now()) {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("override %d has ended but is still at the brokers: run `keyfan quota sweep`", o.ID))
		}
	}
	return plan, nil
}

// Brokers counts the live brokers, and refuses a policy that is for another cluster.
func (a *Admin) Brokers(ctx context.Context, p *policy.Policy) (int, error) {
	cluster, err := a.client.Cluster(ctx)
	if err == nil && cluster.ID != p.ClusterID {
		err = refuse("the policy is for the cluster %q, and these brokers are the cluster %q: check --brokers and cluster_id", p.ClusterID, cluster.ID)
	}
	return len(cluster.Brokers), err
}

// Apply records a policy as the baseline, and sets its entries except where a
// live override holds them. It returns the plan that it carried out.
func (a *Admin) Apply(ctx context.Context, p *policy.Policy) (Plan, Result, error) {
	var plan Plan
	for recorded := false; !recorded; {
		var err error
		if plan, err = a.Plan(ctx, p); err != nil {
			return plan, Result{}, err
		}
		var changes []journal.Change
		for _, step := range plan.Steps {
			changes = append(changes, step.Change)
		}
		if recorded, err = a.recordBaseline(ctx, plan, changes, p.Protected); err != nil {
			return plan, Result{}, err
		}
	}
	result, err := a.Sweep(ctx)
	result.Warnings = plan.Warnings
	return plan, result, err
}

func (a *Admin) recordBaseline(ctx context.Context, plan Plan, changes []journal.Change, protected []string) (bool, error) {
	if !plan.Drift {
		return true, nil
	}
	if err := a.request(ctx, changes, true); err != nil {
		return false, err
	}
	for {
		n := min(len(changes), eventChanges)
		won, err := a.record(ctx, journal.Event{Kind: journal.Baselined, Changes: changes[:n], Protected: protected})
		if changes = changes[n:]; !won || len(changes) == 0 {
			return won, err
		}
	}
}
