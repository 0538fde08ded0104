package wire_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/test/kafkatest"
)

// ignore makes the broker leave the next request of a kind unanswered, and
// tells when it has come.
func (f *fake) ignore(key kmsg.Key) <-chan struct{} {
	seen := make(chan struct{})
	f.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		close(seen)
		return nil, nil, true
	})
	return seen
}

func (f *fake) throttleNext(key kmsg.Key, d time.Duration, edit func(kmsg.Response)) {
	f.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind()
		resp.(kmsg.SetThrottleResponse).SetThrottle(int32(d.Milliseconds()))
		edit(resp)
		return resp, nil, true
	})
}

func TestCancelAndCloseInterruptAFetch(t *testing.T) {
	for _, how := range []string{"cancel", "close"} {
		f := newFake(t)
		c := open(t, f.config())
		topic := must(c.Topic(ctx(t), "t"))
		seen := f.ignore(kmsg.Fetch)
		call, cancel := context.WithCancel(ctx(t))
		go func() {
			<-seen
			map[string]func(){"cancel": cancel, "close": c.Close}[how]()
		}()
		var buf []byte
		_, err := c.Fetch(call, 0, fetchOf(topic), &buf)
		says(t, err, map[string]string{"cancel": "canceled", "close": "client is closed"}[how])
		if _, err = c.Fetch(ctx(t), 0, fetchOf(topic), &buf); (err == nil) != (how == "cancel") {
			t.Errorf("the fetch after a %s gave %v", how, err)
		}
	}
}

func TestAnUnansweredHandshakeDoesNotWedgeTheClient(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.SASLAuthenticate, kmsg.Metadata} {
		t.Run(key.Name(), func(t *testing.T) {
			t.Parallel() // each waits for the handshake's deadline
			f := newFake(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ann", "pw"))
			cfg := f.config()
			cfg.SASL = wire.SASL{Mechanism: "plain", Username: "ann", Password: "pw"}
			c := open(t, cfg)
			seen := f.ignore(key)
			kafkatest.Eventually(t, "a login", func() bool { return ping(t, c) == nil })
			<-seen
		})
	}
}

func TestCallsReuseOneConnectionAndListNoTopics(t *testing.T) {
	f := newFake(t)
	var asked, listed atomic.Int32
	f.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		asked.Add(1)
		if req.(*kmsg.MetadataRequest).Topics == nil {
			listed.Add(1)
		}
		return nil, nil, false
	})
	c := open(t, f.config())
	for range 1000 {
		check(t, ping(t, c))
	}
	if f.dials() != 1 || asked.Load() != 1001 || listed.Load() != 0 {
		t.Errorf("%d dials and %d requests, %d of them for all topics", f.dials(), asked.Load(), listed.Load())
	}
}

func TestClosedConnectionsAreReplacedUnnoticed(t *testing.T) {
	f := newFake(t)
	c := open(t, f.config())
	for range 5 {
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				if err := ping(t, c); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		f.hangUp()
	}
}

func TestFollowsLeadersAndBrokers(t *testing.T) {
	f := newFake(t)
	c := open(t, f.config())
	check(t, c.Produce(ctx(t), "t", 0, one("a")))
	check(t, c.CommitMemberless(ctx(t), "g", []wire.Commit{{Topic: "t", Offset: 1}}))
	stale := must(c.Topic(ctx(t), "t"))

	moveTo := func(node int32) {
		_, _, err := f.AddNode(node, 0)
		check(t, errors.Join(err, f.MoveTopicPartition("t", 0, node)))
	}
	moveTo(1)
	if end := must(c.Offsets(ctx(t), stale, wire.Latest))[0]; end != 1 {
		t.Errorf("the end at the new broker is %d", end)
	}
	check(t, f.RemoveNode(1))
	moveTo(1) // the same broker at another address
	check(t, c.Produce(ctx(t), "t", 0, one("b")))
	check(t, f.RemoveNode(0)) // the only configured one, and the coordinator
	if got, commits := values(t, c, "t", 0), must(c.Committed(ctx(t), "g", "t")); got != "a b" || len(commits) != 1 {
		t.Errorf("read %q and the commits %v", got, commits)
	}
}

func TestAThrottledFetchIsReturnedAndKeepsItsConnection(t *testing.T) {
	f := newFake(t)
	cfg := f.config()
	var told string
	cfg.OnThrottle = func(broker int32, d time.Duration) { told += fmt.Sprint(broker, " ", d) }
	c := open(t, cfg)
	req := fetchOf(must(c.Topic(ctx(t), "t")))
	var buf []byte
	f.throttleNext(kmsg.Fetch, time.Hour, func(kmsg.Response) {})
	if resp := must(c.Fetch(ctx(t), 0, req, &buf)); resp.ThrottleMillis != 3_600_000 || told != "0 1h0m0s" {
		t.Errorf("got %+v, and was told %q", resp, told)
	}
	before := f.dials()
	if must(c.Fetch(ctx(t), 0, req, &buf)); f.dials() != before {
		t.Error("the throttle caused a reconnect")
	}
	c.Redial(0)
	if must(c.Fetch(ctx(t), 0, req, &buf)); f.dials() != before+1 {
		t.Errorf("Redial caused %d dials", f.dials()-before)
	}
}

func TestOtherCallsWaitOutAThrottle(t *testing.T) {
	const delay = 200 * time.Millisecond
	f := newFake(t)
	c := open(t, f.config())
	check(t, c.Produce(ctx(t), "t", 0, one("a")))
	values(t, c, "t", 0)
	before, start := f.dials(), time.Now()

	f.throttleNext(kmsg.Produce, delay, func(r kmsg.Response) {
		r.(*kmsg.ProduceResponse).Topics = []kmsg.ProduceResponseTopic{{Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: int16(wire.NotEnoughReplicas)}}}}
	})
	check(t, c.Produce(ctx(t), "t", 0, one("b")))
	f.throttleNext(kmsg.Fetch, delay, func(kmsg.Response) {})
	if got := values(t, c, "t", 0); got != "a b" || time.Since(start) < 2*delay || f.dials() != before {
		t.Errorf("read %q after %s and %d more dials", got, time.Since(start), f.dials()-before)
	}
}

func TestRefusalsNameTheACL(t *testing.T) {
	f := newFake(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "ann", "pw"))
	cfg := f.config()
	cfg.SASL = wire.SASL{Mechanism: "plain", Username: "ann", Password: "pw"}
	expectRefusals(t, open(t, cfg), "t")
}

func expectRefusals(t *testing.T, c *wire.Client, topic string) {
	_, err := c.Topic(ctx(t), topic)
	says(t, err, `Read on topic "`+topic)
	_, err = c.TopicConfig(ctx(t), topic)
	says(t, err, `DescribeConfigs on topic "`+topic)
	says(t, c.Produce(ctx(t), topic, 0, one("a")), `Write on topic "`+topic)
	says(t, c.Read(ctx(t), topic, 0, 0, 1, nil), `Read on topic "`+topic)
	says(t, c.CommitMemberless(ctx(t), "g", []wire.Commit{{Topic: topic}}), `Read on group "g"`)
	_, err = c.Committed(ctx(t), "g", topic)
	if says(t, err, `Describe on group "g"`); !errors.Is(err, wire.GroupAuthorizationFailed) {
		t.Errorf("%v has lost its code", err)
	}
}

func TestABrokerThatFrozeIsPassedOver(t *testing.T) {
	f := kafkatest.Embedded(t, kfake.NumBrokers(2)).Fake
	c := open(t, wire.Config{Brokers: f.ListenAddrs()})
	check(t, ping(t, c))
	f.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		return nil, nil, f.CurrentNode() == 0
	})
	// Each call's deadline passes long before a connection would be given up.
	kafkatest.Eventually(t, "an answer from the other broker", func() bool {
		short, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		_, err := c.Cluster(short)
		return err == nil
	})
}
