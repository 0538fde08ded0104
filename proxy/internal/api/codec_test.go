package api

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/proxy/internal/work/worktest"
)

// bytesOf reads a key or value as a worker would, and checks that it came in the right field.
func bytesOf(t *testing.T, object any, name string, alwaysBase64 bool) []byte {
	t.Helper()
	fields := object.(map[string]any)
	plain, isPlain := fields[name]
	encoded, isEncoded := fields[name+"_base64"]
	var b []byte
	if s, ok := plain.(string); ok {
		b = []byte(s)
	} else if s, ok := encoded.(string); ok {
		var err error
		b, err = base64.StdEncoding.DecodeString(s)
		check(t, err)
	}
	if isPlain == isEncoded || isEncoded != (alwaysBase64 || !utf8.Valid(b)) {
		t.Fatalf("%s is in the wrong field: %v", name, object)
	}
	return b
}

func encodeTasks(t *testing.T, tasks []work.Task, useBase64 bool) (text []byte, sent int) {
	var b body
	defer b.free()
	b.begin()
	sent = writeTasks(&b, tasks, useBase64, maxReply)
	b.end()
	text, err := io.ReadAll(&b)
	check(t, err)
	return text, sent
}

func recordBudget(tasks int) int { return work.Take{Max: tasks}.Within(maxReply).MaxBytes }

// FuzzEveryByteSurvives has encoding/json read back what writeTasks wrote.
func FuzzEveryByteSurvives(f *testing.F) {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	for i, seed := range []string{"", string(all), string(all[:128]), `"\`, "é\u2028😀\ufeff\ufffd", "\xed\xa0\x80", "ab\xc3", strings.Repeat("\x00é", 300), strings.Repeat(`a"é`, pageSize/3)} {
		f.Add([]byte(seed), int64(i*i*i*i)*1e12-1, false)
		f.Add([]byte(seed), int64(i)*333, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, ms int64, useBase64 bool) {
		forms := [][]byte{append([]byte{}, data...), {}, nil}
		names := [][]byte{forms[0], forms[0], {}}
		var tasks []work.Task
		for i, form := range forms {
			task := worktest.Task(1, form, forms[(i+1)%3])
			task.Headers, task.Timestamp = batch.AppendHeaders(nil, names, forms), ms+int64(i)*500
			tasks = append(tasks, task)
		}
		text, _ := encodeTasks(t, tasks, useBase64)
		var got []map[string]any
		check(t, json.Unmarshal(text, &got))
		for i, task := range tasks {
			have := [][]byte{bytesOf(t, got[i], "key", useBase64), bytesOf(t, got[i], "value", useBase64)}
			for _, header := range got[i]["headers"].([]any) {
				have = append(have, bytesOf(t, header, "key", useBase64), bytesOf(t, header, "value", useBase64))
			}
			if want := [][]byte{task.Key, task.Value, names[0], forms[0], names[1], forms[1], names[2], forms[2]}; !reflect.DeepEqual(have, want) {
				t.Fatalf("got %#v, want %#v", have, want)
			}
			want := time.UnixMilli(min(max(task.Timestamp, 0), lastMillisecond)).UTC().Format("2006-01-02T15:04:05.000Z")
			if got[i]["timestamp"] != want {
				t.Fatalf("%d ms is %s, want %s", task.Timestamp, got[i]["timestamp"], want)
			}
		}
	})
}

// FuzzRequests checks that a body is either refused with a 400, or is JSON within the limits.
func FuzzRequests(f *testing.F) {
	f.Add([]byte(withIDs(`{"stream":"s","key_base64":"aw==","max":5,"wait":"1s","lease":2.5,"encoding":"auto","ack":[$A]}`)))
	f.Add([]byte(withIDs(`{"ids":[$A,$B],"reason":"\ud83d\u0000","delay":1e1,"dead":false}`)))
	f.Add([]byte(`{"key":null} `))
	f.Fuzz(func(t *testing.T, body []byte) {
		pull, pullErr := parsePull(body, nil)
		nack, nackErr := parseSettle(work.Nack, body, nil)
		for _, err := range []error{pullErr, nackErr} {
			if r, ok := errors.AsType[*refusal](err); err != nil && (!ok || r.status != 400) {
				t.Fatalf("not a 400: %v", err)
			}
			if err == nil && !json.Valid(body) {
				t.Fatalf("took %q, which is not JSON", body)
			}
		}
		if pullErr == nil && (pull.Max < 1 || pull.Max > maxTasks || pull.Wait < 0 || pull.Wait > waitBounds.most || pull.Lease > leaseBounds.most) {
			t.Fatalf("out of range: %+v", pull)
		}
		if nackErr == nil && (len(nack.Reason) > maxReason || !utf8.ValidString(nack.Reason)) {
			t.Fatalf("bad reason %q", nack.Reason)
		}
	})
}

func TestRecordsWithinTheBudgetFitOneReply(t *testing.T) {
	for _, n := range []int{1, 500, maxTasks} {
		tasks := make([]work.Task, n)
		value := bytes.Repeat([]byte{0xff}, recordBudget(n)/n)
		for i := range tasks {
			tasks[i] = worktest.Task(1<<40, nil, value)
		}
		if text, sent := encodeTasks(t, tasks, false); sent != n || len(text) < maxReply*9/10 {
			t.Errorf("%d of %d tasks made a reply of %d bytes", sent, n, len(text))
		}
	}
}
