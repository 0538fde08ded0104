package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/quotas/amount"
	"github.com/keyfan/keyfan/internal/quotas/journal"
	"github.com/keyfan/keyfan/internal/quotas/policy"
)

const (
	userType, clientType = "user", "client-id"
	alterEntities        = 1000 // in one request
)

// Entries reads the cluster's quotas for users and client ids.
func (a *Admin) Entries(ctx context.Context) (quota.Table, error) {
	r, err := a.client.Do(ctx, wire.AnyBroker, kmsg.NewPtrDescribeClientQuotasRequest())
	if err != nil {
		return nil, err
	}
	resp := r.(*kmsg.DescribeClientQuotasResponse)
	if err := wire.Reason(resp.ErrorCode, resp.ErrorMessage); err != nil {
		return nil, fmt.Errorf("reading quotas: %w", wire.Needs(err, "DescribeConfigs", "cluster", ""))
	}
	t := quota.Table{}
	for _, entry := range resp.Entries {
		entity, ok := entityOf(entry.Entity)
		for _, v := range entry.Values {
			if ok && slices.Contains(quota.Keys(), quota.Key(v.Key)) {
				t[quota.Slot{Entity: entity, Key: quota.Key(v.Key)}] = v.Value
			}
		}
	}
	return t, nil
}

// entityOf leaves out quotas on addresses, and names that would pass for no
// part or for the default.
func entityOf(parts []kmsg.DescribeClientQuotasResponseEntryEntity) (e quota.Entity, ok bool) {
	for _, part := range parts {
		name := quota.Default
		if part.Name != nil {
			if name = *part.Name; name == "" || name == quota.Default {
				return e, false
			}
		}
		switch part.Type {
		case userType:
			e.User = name
		case clientType:
			e.Client = name
		default:
			return e, false
		}
	}
	return e, len(parts) > 0
}

func partsOf(e quota.Entity) (parts []kmsg.AlterClientQuotasRequestEntryEntity) {
	for _, part := range [][2]string{{userType, e.User}, {clientType, e.Client}} {
		if part[1] == quota.Default {
			parts = append(parts, kmsg.AlterClientQuotasRequestEntryEntity{Type: part[0]})
		} else if part[1] != "" {
			parts = append(parts, kmsg.AlterClientQuotasRequestEntryEntity{Type: part[0], Name: &part[1]})
		}
	}
	return parts
}

// alter makes sorted changes, and waits until the broker shows them or the
// journal has moved on: a broker learns of a change a moment after it answers.
func (a *Admin) alter(ctx context.Context, changes []journal.Change) error {
	if len(changes) == 0 {
		return nil
	}
	if err := a.request(ctx, changes, false); err != nil {
		return err
	}
	errUnseen := errors.New("the brokers took the change but do not show it: is something else setting these quotas?")
	return patiently(ctx, errUnseen, func() error {
		actual, err := a.Entries(ctx)
		if err != nil || !slices.ContainsFunc(changes, func(c journal.Change) bool { return !amount.Equal(amount.Of(actual, c.Slot), c.Value) }) {
			return err
		}
		if _, end, err := a.span(ctx); err != nil || end > a.next {
			return err
		}
		return errUnseen
	})
}

// request sends sorted changes. With dry set the brokers only check them.
func (a *Admin) request(ctx context.Context, changes []journal.Change, dry bool) error {
	var entries []kmsg.AlterClientQuotasRequestEntry
	for i, c := range changes {
		if i == 0 || changes[i-1].Entity != c.Entity {
			entries = append(entries, kmsg.AlterClientQuotasRequestEntry{Entity: partsOf(c.Entity)})
		}
		op := kmsg.AlterClientQuotasRequestEntryOp{Key: string(c.Key), Remove: c.Value == nil}
		if c.Value != nil {
			op.Value = *c.Value
		}
		last := &entries[len(entries)-1]
		last.Ops = append(last.Ops, op)
	}
	for chunk := range slices.Chunk(entries, alterEntities) {
		r, err := a.client.Do(ctx, wire.AnyBroker, &kmsg.AlterClientQuotasRequest{Entries: chunk, ValidateOnly: dry})
		if err != nil {
			return err
		}
		for _, entry := range r.(*kmsg.AlterClientQuotasResponse).Entries {
			if err := wire.Reason(entry.ErrorCode, entry.ErrorMessage); err != nil {
				return fmt.Errorf("changing quotas: %w", wire.Needs(err, "AlterConfigs", "cluster", ""))
			}
		}
	}
	return nil
}

// topics counts the leaders of each topic that this principal may describe.
func (a *Admin) topics(ctx context.Context) (map[string]policy.Leaders, error) {
	r, err := a.client.Do(ctx, wire.AnyBroker, &kmsg.MetadataRequest{})
	if err != nil {
		return nil, err
	}
	topics := map[string]policy.Leaders{}
	for _, t := range r.(*kmsg.MetadataResponse).Topics {
		if t.Topic == nil || t.IsInternal || *t.Topic == a.topic {
			continue
		}
		leaders := policy.Leaders{}
		for _, p := range t.Partitions {
			if p.Leader >= 0 {
				leaders[p.Leader]++
			}
		}
		topics[*t.Topic] = leaders
	}
	return topics, nil
}

// patiently repeats op for up to 30 s while it fails with the given error.
func patiently(ctx context.Context, passing error, op func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := op()
		if err != nil && !errors.Is(err, passing) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(30*time.Second))
	return err
}

// ClusterID is the id that a policy for this cluster must carry.
func (a *Admin) ClusterID(ctx context.Context) (string, error) {
	cluster, err := a.client.Cluster(ctx)
	return cluster.ID, err
}
