package admin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/quotas/journal"
)

// eventChanges keeps an event well under a broker's default size limit of 1 MB.
const eventChanges = 500

// keepForever are the settings under which a topic loses no event.
var keepForever = [][2]string{{"cleanup.policy", "delete"}, {"retention.ms", "-1"}, {"retention.bytes", "-1"}}

// Journal reads the journal to its end. A cluster without one has an empty state.
func (a *Admin) Journal(ctx context.Context) (*journal.State, error) { return a.state, a.read(ctx) }

func (a *Admin) read(ctx context.Context) error {
	start, end, err := a.span(ctx)
	if errors.Is(err, wire.UnknownTopicOrPartition) && !a.writable && a.next < 0 {
		return nil
	}
	if err == nil {
		err = a.client.Read(ctx, a.topic, 0, start, end, func(r *batch.Record) error {
			e, err := journal.Decode(r.Value)
			if errors.Is(err, journal.ErrForeign) { // one stray record must not stop every sweep
				return nil
			} else if err != nil {
				return err
			}
			return a.state.Add(e)
		})
	}
	if err != nil {
		return fmt.Errorf("reading the quota journal %q: %w", a.topic, err)
	}
	a.next = end
	return nil
}

// span is the range of offsets that is not read yet.
func (a *Admin) span(ctx context.Context) (start, end int64, err error) {
	topic, err := a.client.Topic(ctx, a.topic)
	if err != nil {
		return 0, 0, wire.Needs(err, "Read", "topic", a.topic)
	}
	if start = a.next; start < 0 {
		starts, err := a.client.Offsets(ctx, topic, wire.Earliest, 0)
		if err != nil {
			return 0, 0, err
		}
		start = starts[0]
	}
	ends, err := a.client.Offsets(ctx, topic, wire.Latest, 0)
	return start, ends[0], err
}

// record appends an event that was decided on the state as last read. It
// reports false where another writer came first, and the event does not count.
func (a *Admin) record(ctx context.Context, e journal.Event) (won bool, err error) {
	if err := a.prepare(ctx); err != nil {
		return false, fmt.Errorf("preparing the quota journal: %w", err)
	}
	at := len(a.state.Events)
	e.Format, e.Number, e.Nonce = journal.Version, a.state.Last()+1, rand.Text()
	e.Time, e.Requester = a.now().UTC().Truncate(time.Millisecond), a.requester
	value, err := json.Marshal(e)
	if err != nil {
		return false, err
	}
	if err := a.client.Produce(ctx, a.topic, 0, []wire.Message{{Value: value}}); err != nil {
		return false, fmt.Errorf("writing to the quota journal: %w", err)
	}
	errUnseen := fmt.Errorf("the quota journal %q does not show the event just written: is a transaction open on it?", a.topic)
	err = patiently(ctx, errUnseen, func() error {
		if err := a.read(ctx); err != nil || len(a.state.Events) > at {
			return err
		}
		return errUnseen
	})
	return err == nil && a.state.Events[at].Nonce == e.Nonce, err
}

// prepare creates the journal topic, or checks that it keeps every event.
func (a *Admin) prepare(ctx context.Context) error {
	if a.writable {
		return nil
	}
	if a.next < 0 {
		if err := a.create(ctx); err != nil {
			return err
		}
	}
	var have map[string]string
	if err := patiently(ctx, wire.UnknownTopicOrPartition, func() (err error) {
		have, err = a.client.TopicConfig(ctx, a.topic)
		return err
	}); err != nil {
		return err
	}
	if i := slices.IndexFunc(keepForever, func(s [2]string) bool { return have[s[0]] != s[1] }); i >= 0 {
		name, want := keepForever[i][0], keepForever[i][1]
		return fmt.Errorf("topic %q has %s=%s and would lose events: set it to %s, or name another topic with --journal", a.topic, name, have[name], want)
	}
	a.writable = true
	return nil
}

func (a *Admin) create(ctx context.Context) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: a.topic, NumPartitions: 1, ReplicationFactor: -1}
	for _, s := range keepForever {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: s[0], Value: &s[1]})
	}
	cluster, err := a.client.Cluster(ctx)
	if err != nil {
		return err
	}
	// Under ZooKeeper only the controller creates topics.
	r, err := a.client.Do(ctx, cluster.Controller, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: 30_000})
	if err != nil {
		return err
	}
	for _, t := range r.(*kmsg.CreateTopicsResponse).Topics {
		if err := wire.Reason(t.ErrorCode, t.ErrorMessage); err != nil && !errors.Is(err, wire.TopicAlreadyExists) {
			return wire.Needs(err, "Create", "topic", a.topic)
		}
	}
	return nil
}
