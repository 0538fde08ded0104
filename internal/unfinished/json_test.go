package unfinished

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestJSONFormsRoundTrip(t *testing.T) {
	noon := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	const rest = `"stream":"","topic":"","partition":0,"offset":0,"backlog":0,"backlog_estimated":false,` +
		`"age_seconds":0,"attempt":0,"waiting":"","running":0,"owner":""}`
	for _, c := range []struct {
		value any
		json  string
	}{
		{KeyQuery{}, `{}`},
		{KeyQuery{Key: []byte{}}, `{"key":""}`},
		{KeyQuery{Stream: "s", Key: []byte{0xff}, Limit: 3}, `{"stream":"s","key_base64":"/w==","limit":3}`},
		{Selection{}, `{"key":null}`},
		{Selection{Key: []byte{}}, `{"key":""}`},
		{Selection{One: true}, `{"partition":0,"offset":0}`},
		{Selection{One: true, Topic: "t", Partition: 1, Offset: 2}, `{"topic":"t","partition":1,"offset":2}`},
		{
			Selection{Key: []byte("é"), Before: noon, Dead: true, Reason: "flood", DryRun: true},
			`{"key":"é","before":"2026-01-02T12:00:00Z","dead":true,"reason":"flood","dry_run":true}`,
		},
		{Key{Unread: true}, `{"key":null,"unread":true,` + rest},
		{Key{Key: []byte{0xff, 0}}, `{"key_base64":"/wA=",` + rest},
		{
			KeyList{Missing: []string{"c"}, Keys: []Key{{
				Key: []byte("k"), Stream: "s", Topic: "t", Partition: 1, Offset: 2, Backlog: 3, Estimated: true,
				Age: 4100 * time.Millisecond, Attempt: 5, Reason: "r", Waiting: WaitBackoff, RetryIn: 6 * time.Second,
				Running: 7, Holders: []string{"a"}, Owner: "b",
			}}},
			`{"keys":[{"key":"k","stream":"s","topic":"t","partition":1,"offset":2,"backlog":3,"backlog_estimated":true,` +
				`"age_seconds":4.1,"attempt":5,"reason":"r","waiting":"backoff","retry_in_seconds":6,` +
				`"running":7,"holders":["a"],"owner":"b"}],"missing":["c"]}`,
		},
		{
			Result{Affected: Affected{Tasks: 2, Running: 1, Estimated: true}, Missing: []string{"c"}},
			`{"affected":{"tasks":2,"running":1,"estimated":true},"missing":["c"]}`,
		},
	} {
		got, err := json.Marshal(c.value)
		if err != nil || string(got) != c.json {
			t.Errorf("%+v encodes as %s, %v; want %s", c.value, got, err, c.json)
		}
		back := reflect.New(reflect.TypeOf(c.value))
		err = json.Unmarshal([]byte(c.json), back.Interface())
		if err != nil || !reflect.DeepEqual(back.Elem().Interface(), c.value) {
			t.Errorf("%s decodes as %#v, %v; want %#v", c.json, back.Elem(), err, c.value)
		}
	}
}

func TestDoubtfulSelectionsAreRefused(t *testing.T) {
	for body, want := range map[string]string{
		`{}`:                                   "name the tasks",
		`{"before":"2026-01-02T12:00:00Z"}`:    "name the tasks",
		`{"offset":4}`:                         `both "partition" and "offset"`,
		`{"partition":0,"offset":-1}`:          "0 or more",
		`{"partition":0,"offset":4,"key":"k"}`: "do not go with",
		`{"key":"k","dryrun":true}`:            `unknown field "dryrun"`,
		`{"key":"k","key_base64":"aw=="}`:      "not both",
		`{"key":7}`:                            "string or null",
		`{"key_base64":"!"}`:                   "base64",
	} {
		var s Selection
		if err := json.Unmarshal([]byte(body), &s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", body, err, want)
		}
	}
}
