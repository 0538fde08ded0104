// Package rig runs the real keyfan binary for end-to-end tests.
//
//	g := rig.New(t, 1)
//	g.Send(0, "key", "value")
//	s := g.Start("--max-attempts=3")
//	s.Ack(s.Next(rig.Pull{}))
//	g.WaitCommit(0, 1)
//
// Helpers fail the test, so call them from its goroutine. Sidecar.Call and
// Sidecar.TryPull return errors, and suit workers on other goroutines.
package rig

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
)

// SessionTimeout is the sidecars' default here: the shortest that Kafka allows.
const SessionTimeout = 6 * time.Second

// Group is a consumer group on a topic.
type Group struct {
	Kafka *kafkatest.Cluster
	Topic string
	Name  string

	t testing.TB
}

// New makes a topic and names a group on kafkatest.Shared.
func New(t testing.TB, partitions int, topicConfigs ...string) *Group {
	t.Helper()
	return On(t, kafkatest.Shared(t), partitions, topicConfigs...)
}

// On is New on a given cluster.
func On(t testing.TB, k *kafkatest.Cluster, partitions int, topicConfigs ...string) *Group {
	t.Helper()
	return &Group{Kafka: k, Topic: k.Topic(t, partitions, topicConfigs...), Name: k.Group(t), t: t}
}

// Another names a second group on the same topic.
func (g *Group) Another() *Group { return g.AnotherFor(g.t) }

// AnotherFor is Another for a subtest, with which its sidecars then end.
func (g *Group) AnotherFor(t testing.TB) *Group {
	return &Group{Kafka: g.Kafka, Topic: g.Topic, Name: g.Kafka.Group(t), t: t}
}

// Env is the variables that point keyfan at the group.
func (g *Group) Env() []string {
	return []string{
		"KEYFAN_BROKERS=" + strings.Join(g.Kafka.Brokers, ","),
		"KEYFAN_TOPIC=" + g.Topic,
		"KEYFAN_GROUP=" + g.Name,
	}
}

// Start starts a member with more flags, and waits until it has joined.
func (g *Group) Start(args ...string) *Sidecar {
	g.t.Helper()
	return g.StartWith(Options{Args: args})
}

// StartWith starts a member, and waits until it has joined.
func (g *Group) StartWith(o Options) *Sidecar {
	g.t.Helper()
	o.Env = append(g.Env(), o.Env...)
	s := Start(g.t, o)
	s.WaitJoined()
	return s
}

// Run runs a command that speaks to Kafka about the group, such as pause.
func (g *Group) Run(args ...string) Result {
	g.t.Helper()
	return Run(g.t, Command{Args: args, Env: g.Env()})
}

// Send writes a record for each value, all with one key.
func (g *Group) Send(partition int32, key string, values ...string) {
	g.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = g.Record(partition, key, value)
	}
	g.Kafka.Produce(g.t, records...)
}

// Record makes a record for Kafka.Produce.
func (g *Group) Record(partition int32, key, value string) *kgo.Record {
	return &kgo.Record{Topic: g.Topic, Partition: partition, Key: []byte(key), Value: []byte(value)}
}

// Commit is the group's committed offset, or -1 where it has none.
func (g *Group) Commit(partition int32) int64 {
	g.t.Helper()
	if commit, ok := g.Kafka.Committed(g.t, g.Name, g.Topic)[partition]; ok {
		return commit.At
	}
	return -1
}

// WaitCommit waits until the group's committed offset is the given one.
func (g *Group) WaitCommit(partition int32, offset int64) {
	g.t.Helper()
	Eventually(g.t, fmt.Sprintf("commit %d on partition %d", offset, partition), func() bool {
		return g.Commit(partition) == offset
	})
}

// Eventually polls until done is true, and fails the test after kafkatest.Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	kafkatest.Eventually(t, what, done)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
