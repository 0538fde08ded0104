package wire_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/test/kafkatest"
)

func shared(t testing.TB) (*kafkatest.Cluster, *wire.Client) {
	k := kafkatest.Shared(t)
	return k, open(t, wire.Config{Brokers: k.Brokers})
}

func TestAnotherClientReadsEveryByteProduced(t *testing.T) {
	k, c := shared(t)
	topic := k.Topic(t, 2)
	now := time.UnixMilli(time.Now().UnixMilli())
	want := []wire.Message{
		{Time: now},
		{Key: []byte{}, Value: []byte{}, Time: now.Add(-time.Minute)},
		{Key: []byte{0xff, 0}, Value: bytes.Repeat([]byte{0xfe}, 70_000), Time: now.Add(time.Second),
			Headers: []wire.Header{{Key: "h"}, {Key: "h", Value: []byte{}}, {Key: "", Value: []byte{0xff}}}},
	}
	check(t, c.Produce(ctx(t), topic, 1, want))

	var got []wire.Message
	for consumer := k.Client(t, kgo.ConsumeTopics(topic)); len(got) < len(want); {
		fetches := consumer.PollFetches(ctx(t))
		check(t, fetches.Err())
		for _, r := range fetches.Records() {
			m := wire.Message{Key: r.Key, Value: r.Value, Time: time.UnixMilli(r.Timestamp.UnixMilli())}
			for _, h := range r.Headers {
				m.Headers = append(m.Headers, wire.Header(h))
			}
			got = append(got, m)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("read %.40v, want %.40v", got, want)
	}
}

func TestReadSeesOnlyCommittedRecords(t *testing.T) {
	k, c := shared(t)
	topic := k.Topic(t, 1)
	p := k.Client(t, kgo.TransactionalID(kafkatest.Name("txn")), kgo.DefaultProduceTopic(topic))
	for _, value := range []string{"a", "aborted", "c", "open"} {
		check(t, p.BeginTransaction())
		check(t, p.ProduceSync(ctx(t), kgo.StringRecord(value)).FirstErr())
		if value != "open" {
			check(t, p.EndTransaction(ctx(t), value != "aborted"))
		}
	}
	if got := values(t, c, topic, 0); got != "a c" {
		t.Errorf("read %q, want a and c", got)
	}
	if end := must(c.Offsets(ctx(t), must(c.Topic(ctx(t), topic)), wire.Latest))[0]; end != 6 {
		t.Errorf("the end is %d, want 6, where the open transaction starts", end)
	}
	check(t, p.EndTransaction(ctx(t), kgo.TryAbort))
}

func TestReadKeepsToItsRange(t *testing.T) {
	k, c := shared(t)
	topic := k.Topic(t, 1)
	msg := wire.Message{Value: make([]byte, 200<<10)}
	for range 4 {
		check(t, c.Produce(ctx(t), topic, 0, []wire.Message{msg, msg, msg}))
	}
	var got []int64
	visit := func(r *batch.Record) error { got = append(got, r.Offset); return nil }
	check(t, c.Read(ctx(t), topic, 0, 1, 10, visit))
	if fmt.Sprint(got) != "[1 2 3 4 5 6 7 8 9]" {
		t.Errorf("read the offsets %v, want 1 to 9", got)
	}
	enough := errors.New("enough")
	if err := c.Read(ctx(t), topic, 0, 0, 12, func(*batch.Record) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("got %v, want the visitor's error", err)
	}
	if err := c.Read(ctx(t), topic, 0, 50, 60, visit); !errors.Is(err, wire.OffsetOutOfRange) {
		t.Errorf("got %v past the end", err)
	}
	says(t, c.Read(ctx(t), topic, 7, 0, 1, visit), "no partition 7")
}

func TestOffsets(t *testing.T) {
	k, c := shared(t)
	name := k.Topic(t, 3)
	now := time.Now()
	check(t, c.Produce(ctx(t), name, 1, []wire.Message{{Time: now.Add(-time.Minute)}}))
	check(t, c.Produce(ctx(t), name, 1, []wire.Message{{Time: now}, {Time: now}}))
	topic := must(c.Topic(ctx(t), name))
	for at, want := range map[int64]int64{wire.Earliest: 0, wire.Latest: 3, now.UnixMilli(): 1, now.UnixMilli() + 1: 3} {
		if got := must(c.Offsets(ctx(t), topic, at)); !maps.Equal(got, map[int32]int64{0: 0, 1: want, 2: 0}) {
			t.Errorf("at %d: got %v, want %d on partition 1", at, got, want)
		}
	}
	if got := must(c.Offsets(ctx(t), topic, wire.Latest, 1)); !maps.Equal(got, map[int32]int64{1: 3}) {
		t.Errorf("got %v for partition 1 alone", got)
	}
}

func TestCommits(t *testing.T) {
	k, c := shared(t)
	topic, other, group := k.Topic(t, 2), k.Topic(t, 1), k.Group(t)
	if got := must(c.Committed(ctx(t), group, topic)); len(got) != 0 {
		t.Errorf("a new group has the commits %v", got)
	}
	want := wire.Commit{Topic: topic, Partition: 1, Offset: 41, Epoch: -1, Metadata: "state"}
	check(t, c.CommitMemberless(ctx(t), group, []wire.Commit{want, {Topic: other, Epoch: -1}}))
	if got := must(c.Committed(ctx(t), group, topic)); len(got) != 1 || got[1] != want {
		t.Errorf("got %v, want only %v", got, want)
	}
	if got := k.Committed(t, group, topic)[1]; got.At != 41 || got.Metadata != "state" {
		t.Errorf("another client sees %v", got)
	}
	says(t, c.CommitMemberless(ctx(t), group, []wire.Commit{{Topic: kafkatest.Name("none")}}), "does not exist")
	if kafkatest.Real { // the embedded broker has no limit
		want.Metadata = strings.Repeat("x", 4097)
		says(t, c.CommitMemberless(ctx(t), group, []wire.Commit{want}), "offset.metadata.max.bytes")
	}
}

func TestTopics(t *testing.T) {
	k, c := shared(t)
	name := kafkatest.Name("late")
	_, err := c.Topic(ctx(t), name)
	if says(t, err, name, "does not exist"); !errors.Is(err, wire.UnknownTopicOrPartition) {
		t.Errorf("got %v", err)
	}
	says(t, c.Produce(ctx(t), name, 0, one("a")), "does not exist")

	k.CreateTopic(t, name, 2, "max.message.bytes=1000")
	if topic := must(c.Topic(ctx(t), name)); len(topic.Partitions) != 2 || topic.ID == [16]byte{} {
		t.Errorf("got %+v", topic)
	}
	if got := must(c.TopicConfig(ctx(t), name, "max.message.bytes")); got["max.message.bytes"] != "1000" {
		t.Errorf("got %v", got)
	}
	if err := c.Produce(ctx(t), name, 0, one(strings.Repeat("x", 2000))); !errors.Is(err, wire.MessageTooLarge) {
		t.Errorf("got %v for a large record", err)
	}
}

func TestFetchCopiesNoRecords(t *testing.T) {
	k, c := shared(t)
	name := k.Topic(t, 1)
	check(t, c.Produce(ctx(t), name, 0, one("needle")))
	topic := must(c.Topic(ctx(t), name))
	for _, id := range [][16]byte{topic.ID, {}} {
		topic.ID = id
		room := make([]byte, 4096)
		buf := room
		got := must(c.Fetch(ctx(t), topic.Partitions[0].Leader, fetchOf(topic), &buf)).Topics[0]
		records := got.Partitions[0].RecordBatches
		if got.Topic != name || got.TopicID != id || !bytes.Contains(records, []byte("needle")) {
			t.Fatalf("got %+v", got)
		}
		if clear(room); bytes.Contains(records, []byte("needle")) {
			t.Error("the records are not in the caller's buffer")
		}
	}
}

func TestVersionsOfOlderKafka(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"2.8": kversion.V2_8_0(), "3.3": kversion.V3_3_0(), "4.0": kversion.V4_0_0()} {
		t.Run(name, func(t *testing.T) {
			c := open(t, newFake(t, kfake.MaxVersions(versions)).config())
			check(t, c.Produce(ctx(t), "t", 0, one("a")))
			check(t, c.CommitMemberless(ctx(t), "g", []wire.Commit{{Topic: "t", Offset: 1}}))
			end := must(c.Offsets(ctx(t), must(c.Topic(ctx(t), "t")), wire.Latest))[0]
			if got, commits := values(t, c, "t", 0), must(c.Committed(ctx(t), "g", "t")); got != "a" || end != 1 || commits[0].Offset != 1 {
				t.Errorf("read %q, up to %d, with the commits %v", got, end, commits)
			}
		})
	}
}

func BenchmarkFetch(b *testing.B) {
	k, c := shared(b)
	name := k.Topic(b, 1)
	check(b, c.Produce(ctx(b), name, 0, []wire.Message{{Value: make([]byte, 1e6)}}))
	topic := must(c.Topic(ctx(b), name))
	req := fetchOf(topic)
	var buf []byte
	b.SetBytes(1e6)
	b.ReportAllocs()
	for b.Loop() {
		must(c.Fetch(b.Context(), topic.Partitions[0].Leader, req, &buf))
	}
}
