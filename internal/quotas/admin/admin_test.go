package admin_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/quotas/admin"
	"github.com/keyfan/keyfan/internal/quotas/policy"
	"github.com/keyfan/keyfan/test/kafkatest"
)

const key = quota.ConsumerByteRate

// world is an embedded cluster with a clock. Each admin is a new process.
type world struct {
	*testing.T
	kafka   *kafkatest.Cluster
	client  *wire.Client
	minutes atomic.Int64
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, kafka: kafkatest.Embedded(t, kfake.ClusterID("c"), kfake.NumBrokers(1))}
	var err error
	w.client, err = wire.New(wire.Config{Brokers: w.kafka.Brokers})
	w.ok(nil, err)
	t.Cleanup(w.client.Close)
	return w
}

func (w *world) admin() *admin.Admin {
	return admin.New(w.client, admin.DefaultJournal, "tester", func() time.Time { return time.Unix(1e9+60*w.minutes.Load(), 0) })
}

func (w *world) ok(_ any, err error) {
	w.Helper()
	if err != nil {
		w.Error(err)
	}
}

func (w *world) apply(ctx context.Context, tenant string) error {
	p, err := policy.Parse([]byte("cluster_id: c\ntenants: {t: {users: [u], " + tenant + "}}"))
	if err == nil {
		_, _, err = w.admin().Apply(ctx, p)
	}
	return err
}

func limit(value int) string { return fmt.Sprintf("limits: {consumer_byte_rate: %d}", value) }

func request(user string, value float64, minutes int) admin.Request {
	return admin.Request{Target: quota.Entity{User: user}, Values: map[quota.Key]*float64{key: &value}, For: time.Duration(minutes) * time.Minute, Reason: "test"}
}

func slot(user, client string) quota.Slot {
	return quota.Slot{Entity: quota.Entity{User: user, Client: client}, Key: key}
}

func (w *world) expect(want quota.Table) {
	w.Helper()
	if got, err := w.admin().Entries(w.Context()); err != nil || !maps.Equal(got, want) {
		w.Fatalf("the brokers have %#v, want %#v: %v", got, want, err)
	}
}

// crashAt gives a context that ends at the nth request from now, which the broker never handles.
func (w *world) crashAt(n int) (context.Context, func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var left atomic.Int64
	left.Store(int64(n))
	w.kafka.Fake.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		now := left.Add(-1)
		if now == 0 {
			cancel()
		} else if now < 0 {
			w.kafka.Fake.DropControl()
		}
		return nil, nil, now == 0
	})
	return ctx, func() { left.Store(0); cancel() }
}

func TestACrashAtAnyRequestLosesNoBaseline(t *testing.T) {
	w := newWorld(t)
	for n, crashed := 1, true; crashed; n++ {
		w.ok(nil, w.apply(t.Context(), limit(5000)))
		ctx, stop := w.crashAt(n)
		_, err := w.admin().Override(ctx, request("u", 9000, 1))
		if w.minutes.Add(2); err == nil {
			_, err = w.admin().Sweep(ctx)
		}
		stop()
		crashed = err != nil
		w.ok(w.admin().Sweep(t.Context()))
		w.expect(quota.Table{slot("u", ""): 5000})
		if state, err := w.admin().Journal(t.Context()); err != nil || len(state.Open) > 0 {
			t.Fatalf("after a crash at request %d, %d overrides are open: %v", n, len(state.Open), err)
		}
	}
}

func TestAnApplyAfterACrashFinishesARemoval(t *testing.T) {
	w := newWorld(t)
	for n, crashed := 1, true; crashed; n++ {
		w.ok(nil, w.apply(t.Context(), "clients: {c: {consumer_byte_rate: 7000}}"))
		ctx, stop := w.crashAt(n)
		crashed = w.apply(ctx, limit(5000)) != nil
		stop()
		w.ok(nil, w.apply(t.Context(), limit(5000)))
		w.expect(quota.Table{slot("u", ""): 5000})
	}
}

func TestASlowSweepDoesNotUndoALaterOverride(t *testing.T) {
	w := newWorld(t)
	w.ok(w.admin().Override(t.Context(), request("u", 9000, 1)))
	w.minutes.Add(2)
	stalled, resume := make(chan struct{}), make(chan struct{})
	w.kafka.Fake.ControlKey(kmsg.AlterClientQuotas.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		select {
		case <-stalled:
		default:
			close(stalled)
			w.kafka.Fake.SleepControl(func() { <-resume })
		}
		return nil, nil, false
	})
	var sweep sync.WaitGroup
	sweep.Go(func() { w.ok(w.admin().Sweep(t.Context())) })
	<-stalled
	w.ok(w.admin().Override(t.Context(), request("u", 7000, 10)))
	close(resume)
	sweep.Wait()
	w.expect(quota.Table{slot("u", ""): 7000})
	w.minutes.Add(10)
	w.ok(w.admin().Sweep(t.Context()))
	w.expect(quota.Table{})
}

// The newest live override holds, and otherwise the last apply, whatever
// sweeps run beside the commands.
func TestRandomHistories(t *testing.T) {
	type live struct {
		id, until int64
		value     float64
	}
	for seed := range uint64(4) {
		w, rng := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		want := quota.Table{}
		var overrides []live
		for step := range 30 {
			value := 1000 + step
			w.minutes.Add(rng.Int64N(3))
			var sweeps sync.WaitGroup
			for range 2 {
				sweeps.Go(func() { w.ok(w.admin().Sweep(t.Context())) })
			}
			switch choice := rng.IntN(5); {
			case choice == 0:
				w.ok(nil, w.apply(t.Context(), limit(value)))
				want[slot("u", "")] = float64(value)
			case choice == 1 && len(overrides) > 0:
				o := &overrides[max(len(overrides)-1-rng.IntN(3), 0)]
				w.ok(w.admin().Revert(t.Context(), o.id, ""))
				o.until = 0
			case choice < 4:
				minutes := 1 + rng.IntN(6)
				result, err := w.admin().Override(t.Context(), request("u", float64(value), minutes))
				if err != nil {
					t.Fatal(err)
				}
				overrides = append(overrides, live{result.Override.ID, w.minutes.Load() + int64(minutes), float64(value)})
			}
			sweeps.Wait()
			now := maps.Clone(want)
			for _, o := range overrides {
				if o.until > w.minutes.Load() {
					now[slot("u", "")] = o.value
				}
			}
			w.expect(now)
		}
	}
}

func TestNothingShadowsAQuarantine(t *testing.T) {
	w := newWorld(t)
	const clients = "clients: {a: {consumer_byte_rate: 7000}, slow: {consumer_byte_rate: 10}"
	w.ok(nil, w.apply(t.Context(), clients+"}"))
	q := request("u", 1000, 5)
	q.Quarantine = true
	w.ok(w.admin().Override(t.Context(), q))
	w.expect(quota.Table{slot("u", ""): 1000, slot("u", "a"): 1000, slot("u", "slow"): 10})

	w.ok(nil, w.apply(t.Context(), clients+", <default>: {consumer_byte_rate: 8000}}"))
	w.expect(quota.Table{slot("u", ""): 1000, slot("u", "a"): 1000, slot("u", "slow"): 10, slot("u", quota.Default): 1000})
	raise := request("u", 9000, 5)
	raise.Target.Client = "new"
	if _, err := w.admin().Override(t.Context(), raise); err == nil || !strings.Contains(err.Error(), "under quarantine") {
		t.Errorf("an override under a quarantine gives %v", err)
	}

	w.minutes.Add(5)
	w.ok(w.admin().Sweep(t.Context()))
	w.expect(quota.Table{slot("u", "a"): 7000, slot("u", "slow"): 10, slot("u", quota.Default): 8000})
}

func TestAPolicyLargerThanOneEvent(t *testing.T) {
	w := newWorld(t)
	want := quota.Table{}
	var clients []string
	for i := range 1200 {
		clients, want[slot("u", fmt.Sprint(i))] = append(clients, fmt.Sprintf("%d: {consumer_byte_rate: 5}", i)), 5
	}
	w.ok(nil, w.apply(t.Context(), "clients: {"+strings.Join(clients, ", ")+"}"))
	w.expect(want)
	w.ok(nil, w.apply(t.Context(), ""))
	w.expect(quota.Table{})
}

func TestAJournalThatForgetsIsRefused(t *testing.T) {
	w := newWorld(t)
	w.kafka.CreateTopic(t, admin.DefaultJournal, 1, "retention.ms=1000000")
	if _, err := w.admin().Override(t.Context(), request("u", 9000, 1)); err == nil || !strings.Contains(err.Error(), "retention.ms=1000000") {
		t.Errorf("got %v", err)
	}
	w.expect(quota.Table{})
}
