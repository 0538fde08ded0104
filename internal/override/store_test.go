package override

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/test/kafkatest"
)

type store struct {
	*testing.T
	client       *wire.Client
	group, topic string
}

func newStore(t *testing.T) store {
	t.Parallel()
	k := kafkatest.Shared(t)
	c, err := wire.New(wire.Config{Brokers: k.Brokers, ClientID: "test"})
	check(t, err)
	t.Cleanup(c.Close)
	return store{t, c, k.Group(t), k.Topic(t, 2)}
}

func (s store) set(o Override) error {
	o.Reason, o.Requester, o.Expires = "naïve 理由", "test", time.Now().Add(time.Hour)
	return Set(s.Context(), s.client, s.group, s.topic, o)
}

func (s store) commit(metadata string) {
	check(s, s.client.CommitMemberless(s.Context(), Group(s.group), []wire.Commit{{Topic: s.topic, Epoch: -1, Metadata: metadata}}))
}

func (s store) want(now time.Time, want ...string) {
	s.Helper()
	list, err := Load(s.Context(), s.client, s.group, s.topic, now)
	check(s, err)
	var got []string
	for _, o := range list {
		got = append(got, o.Stream+o.Pattern+" "+o.effect())
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.Errorf("in force: %q, want %q", got, want)
	}
}

func TestSetReplaceExpireRemove(t *testing.T) {
	s := newStore(t)
	s.want(time.Now())
	check(t, s.set(Override{Pattern: "a*", Pause: true}))
	check(t, s.set(Override{Pattern: "a*", Rate: 1}))
	check(t, s.set(Override{Pattern: "a*", Concurrency: 2}))
	s.want(time.Now(), "a* concurrency 2", "a* paused")
	s.want(time.Now().Add(2 * time.Hour))
	removed, err := Remove(t.Context(), s.client, s.group, s.topic, func(o Override) bool { return o.Pause })
	if err != nil || len(removed) != 1 || removed[0].Reason != "naïve 理由" {
		t.Errorf("removed %+v, %v", removed, err)
	}
	s.want(time.Now(), "a* concurrency 2")
}

func TestConcurrentWritersAllTakeEffect(t *testing.T) {
	s := newStore(t)
	check(t, s.set(Override{Stream: "old", Pause: true}))
	var writers errgroup.Group
	var want []string
	for i := range 5 {
		want = append(want, fmt.Sprint("s", i, " paused"))
		writers.Go(func() error { return s.set(Override{Stream: fmt.Sprint("s", i), Pause: true}) })
	}
	writers.Go(func() error {
		_, err := Remove(t.Context(), s.client, s.group, s.topic, func(o Override) bool { return o.Stream == "old" })
		return err
	})
	check(t, writers.Wait())
	s.want(time.Now(), want...)
}

func TestAChangeThatWasUndoneIsWrittenAgain(t *testing.T) {
	s := newStore(t)
	calls := 0
	o := Override{Stream: "mine", Pause: true, Expires: time.Now().Add(time.Hour)}
	check(t, update(t.Context(), s.client, s.group, s.topic, func(d *document) (bool, error) {
		if calls++; calls == 2 {
			// The read finds another writer's commit in place of ours.
			d.entries = nil
			if _, err := d.set(Override{Stream: "theirs", Pause: true, Expires: o.Expires}); err != nil {
				return false, err
			}
		}
		return d.set(o)
	}))
	s.want(time.Now(), "mine paused", "theirs paused")
}

func TestRefusals(t *testing.T) {
	s := newStore(t)
	if err := s.set(Override{Pattern: strings.Repeat("k", maxBytes), Pause: true}); !errors.Is(err, ErrFull) {
		t.Errorf("an override that does not fit: %v", err)
	}
	s.want(time.Now())

	misspelt := s
	misspelt.topic += "-misspelt"
	if err := misspelt.set(Override{Stream: "a", Pause: true}); !errors.Is(err, wire.UnknownTopicOrPartition) {
		t.Errorf("a misspelt topic: %v", err)
	}

	s.commit("another program's")
	if err := s.set(Override{Stream: "a", Pause: true}); err == nil || !strings.Contains(err.Error(), "--delete") {
		t.Errorf("foreign metadata: %v", err)
	}
}
