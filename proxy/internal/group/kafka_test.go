//go:build kafka

package group

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/test/kafkatest"
)

func TestKafkasToolDescribesTheGroup(t *testing.T) {
	f := sharedFleet(t, 2)
	pods := []*pod{f.start(), f.start()}
	f.settle(pods, 1, 1)
	for _, p := range pods {
		p.mustCommit(p.seen().owned[0], 41)
	}
	out := f.Tool(t, "consumer.group.ConsumerGroupCommand", "--describe", "--group", f.group, "--timeout", "60000")
	for _, p := range pods {
		if row := f.topic + ` +\d +41 .* ` + p.Report().ID; !regexp.MustCompile(row).MatchString(out) {
			t.Errorf("no row like %s in:\n%s", row, out)
		}
	}
}

// Other consumers can arrive between the look at the group and the join.
func TestAJoinAmongOtherConsumersIsUndone(t *testing.T) {
	f := sharedFleet(t, 1)
	f.foreignConsumer(kgo.ServerSideBalancer())
	client, err := wire.New(wire.Config{Brokers: f.Brokers})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	m := New(Config{Client: client, Group: f.group, Topic: f.topic, SessionTimeout: time.Minute})
	tm := newTerm(t.Context(), time.Minute, func(time.Time) {})
	if _, err := m.join(tm, nil); !errors.Is(err, wire.MemberIDRequired) {
		t.Fatalf("the first join: %v", err)
	}
	if _, err := m.joinAndSync(tm, nil); !errors.Is(err, errForeign) {
		t.Errorf("the second join: %v", err)
	}
	m.leave(t.Context(), tm)
	groups, err := f.Admin(t).DescribeConsumerGroups(t.Context(), f.group)
	if err != nil || len(groups[f.group].Members) != 1 {
		t.Errorf("after the leave: %+v, %v", groups, err)
	}
}

func TestTheNewProtocolCannotTakeOverTheGroup(t *testing.T) {
	f := sharedFleet(t, 1)
	a := f.start()
	f.settle([]*pod{a}, 1)
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.MemberID, req.RebalanceTimeoutMillis = f.group, "newcomer", 10000
	req.SubscribedTopicNames, req.Topics = []string{f.topic}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	resp, err := req.RequestWith(t.Context(), f.Client(t))
	if err != nil || wire.Error(resp.ErrorCode) != wire.GroupIDNotFound {
		t.Errorf("got %+v, %v", resp, err)
	}
}

func TestSurvivesTheCoordinatorsCrash(t *testing.T) {
	f := newFleet(t, kafkatest.Start(t, kafkatest.Options{Brokers: 3}), 2)
	pods := []*pod{f.start(), f.start()}
	f.settle(pods, 1, 1)
	coordinator, err := pods[0].cfg.Client.Coordinator(t.Context(), f.group)
	if err != nil {
		t.Fatal(err)
	}
	check := func(offset int64) {
		t.Helper()
		for _, p := range pods {
			part := p.seen().owned[0]
			kafkatest.Eventually(t, "a commit", func() bool { return p.commit(t.Context(), part, offset) == nil })
			if seen := p.seen(); seen.lost != 0 || !p.Fresh(time.Now()) || f.committed(part.Partition).At != offset {
				t.Errorf("at offset %d: %+v, %+v", offset, p.Report(), seen)
			}
		}
	}
	f.Kill(int(coordinator))
	check(1)
	f.Restart(t, int(coordinator))
	check(2)
	f.settle(append(pods, f.start()), 1, 1, 0)
}
