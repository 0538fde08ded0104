package core

import (
	"encoding/json"
	"net/http"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestOnlyCommittedTransactionsArrive(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	s := g.Start("--concurrency=0")
	producer := g.Kafka.Client(t, kgo.TransactionalID(kafkatest.Name("producer")), kgo.TransactionTimeout(2*kafkatest.Patience))
	for _, value := range []string{"A", "B", "C"} {
		check(t, producer.BeginTransaction())
		check(t, producer.ProduceSync(t.Context(), g.Record(0, "key", value)).FirstErr())
		if value == "A" {
			s.None(quiet, rig.Pull{})
		}
		check(t, producer.EndTransaction(t.Context(), value != "B"))
	}
	expect(t, s, "A C")
	g.WaitCommit(0, 6) // past the last marker

	// This group gets all three in one reply.
	expect(t, g.Another().Start("--concurrency=0"), "A C")
}

func TestNullEmptyAndBinaryBytesSurvive(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	binary := []byte{0xff, 0x00, '\n', 0xfe}
	g.Kafka.Produce(t,
		&kgo.Record{Topic: g.Topic},
		&kgo.Record{Topic: g.Topic, Key: []byte{}, Value: []byte{}},
		&kgo.Record{Topic: g.Topic, Key: binary, Value: binary},
		&kgo.Record{Topic: g.Topic, Key: []byte("\"é\\\n"), Value: []byte("\x00<\u2028"), Headers: []kgo.RecordHeader{
			{Key: "twice", Value: []byte("1")}, {Key: "twice", Value: binary}, {Key: "null"}, {Key: "", Value: []byte{}}, {Key: string(binary), Value: []byte("2")},
		}},
	)
	want := []string{
		`{"key": null, "value": null, "headers": []}`,
		`{"key": "", "value": "", "headers": []}`,
		`{"key_base64": "/wAK/g==", "value_base64": "/wAK/g==", "headers": []}`,
		`{"key": "\"é\\\n", "value": "\u0000<\u2028", "headers": [{"key": "twice", "value": "1"}, {"key": "twice", "value_base64": "/wAK/g=="},
			{"key": "null", "value": null}, {"key": "", "value": ""}, {"key_base64": "/wAK/g==", "value": "2"}]}`,
	}
	s := g.Start("--expose-keys")
	s.WaitMetric(4, "keyfan_demand_tasks")
	var reply struct{ Tasks []map[string]any }
	check(t, s.Call(http.MethodPost, "/v1/pull", rig.Pull{Max: 4}, &reply))
	equal(t, "tasks", len(reply.Tasks), len(want))
	for _, task := range reply.Tasks {
		offset, _ := task["offset"].(float64)
		for _, field := range []string{"id", "stream", "topic", "partition", "offset", "timestamp", "attempt", "lease_seconds"} {
			delete(task, field)
		}
		var fields map[string]any
		check(t, json.Unmarshal([]byte(want[int(offset)]), &fields))
		if !reflect.DeepEqual(task, fields) {
			t.Errorf("offset %v is %#v, want %#v", offset, task, fields)
		}
	}
	s.WaitMetric(4, "keyfan_running_tasks")
	probe(t, s, "/v1/status", http.StatusOK)
}
