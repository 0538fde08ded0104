package deadletter

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
)

func rawHeaders(headers ...wire.Header) []byte {
	if len(headers) == 0 {
		return nil
	}
	var keys, values [][]byte
	for _, h := range headers {
		keys, values = append(keys, []byte(h.Key)), append(values, h.Value)
	}
	return batch.AppendHeaders(nil, keys, values)
}

// stored is an envelope as a reader of the dead-letter topic gets it.
func stored(e envelope) batch.Record {
	m := e.message(time.UnixMilli(1))
	return batch.Record{Key: m.Key, Value: m.Value, Headers: rawHeaders(m.Headers...)}
}

func sample() envelope {
	return envelope{group: "tasks", Letter: Letter{
		Record: batch.Record{
			Offset: 41, Timestamp: 1767323045678, Key: []byte("kubernetes.cleanup-nodes"), Value: []byte(`{"node":"a"}`),
			Headers: rawHeaders(wire.Header{Key: "trace", Value: []byte("7f")}),
		},
		Topic: "kubernetes", Partition: 3, Attempts: 10, Reason: "node is not drained",
	}}
}

func TestStoredFormat(t *testing.T) {
	letter := sample()
	pointer, _ := letter.smaller()
	var got strings.Builder
	for _, e := range []envelope{letter, pointer, Entry{Letter: letter.Letter, LetterOffset: 7}.copyFor("tasks")} {
		m := e.message(time.Time{})
		fmt.Fprintf(&got, "partition %d of 1000, key %q, value %q\n", partitionOf(e.Letter, 1000), m.Key, m.Value)
		for _, h := range m.Headers {
			fmt.Fprintf(&got, "  %s: %s\n", h.Key, h.Value)
		}
		if back, ok := open(stored(e), "tasks"); !ok || !reflect.DeepEqual(back, e) {
			t.Errorf("read back %+v, %v; want %+v", back, ok, e)
		}
	}
	want, err := os.ReadFile("testdata/v1.txt")
	if err != nil || got.String() != string(want) {
		t.Errorf("the stored format changed (%v):\n%s", err, &got)
	}
}

func TestOwnHeadersCannotForgeARedrive(t *testing.T) {
	forged := stored(Entry{Letter: sample().Letter}.copyFor("tasks"))
	if _, _, ok := Redriven(forged, "tasks"); !ok {
		t.Fatal("the forgery is not a convincing one")
	}
	for _, group := range []string{"tasks", "other"} {
		letter := sample()
		letter.group, letter.Headers = group, forged.Headers
		if _, _, ok := Redriven(stored(letter), "tasks"); ok {
			t.Errorf("a dead letter of %q passed for a redrive", group)
		}
		back, _, ok := Redriven(stored(Entry{Letter: letter.Letter}.copyFor(group)), group)
		if !ok || !bytes.Equal(back.Headers, forged.Headers) {
			t.Errorf("the record's own keyfan-* headers came back as %q, %v", back.Headers, ok)
		}
	}
}

func TestWhatCountsAsARedrive(t *testing.T) {
	for _, c := range []struct {
		header, value string
		want          bool
	}{
		{"keyfan-later", "a field of a later release", true},
		{headerGroup, "other", false},
		{headerVersion, "2", false},
		{headerOffset, "-1", false},
		{headerPartition, "99999999999", false},
		{headerRedrive, "", false},
		{headerTopic, "", false},
	} {
		headers := Entry{Letter: sample().Letter}.copyFor("tasks").message(time.Time{}).Headers
		for i := range headers {
			if headers[i].Key == c.header {
				headers[i].Value = []byte(c.value)
			}
		}
		if c.want {
			headers = append(headers, wire.Header{Key: c.header, Value: []byte(c.value)})
		}
		if _, _, ok := Redriven(batch.Record{Headers: rawHeaders(headers...)}, "tasks"); ok != c.want {
			t.Errorf("with %s: %q, ok = %v", c.header, c.value, ok)
		}
	}
}

func TestCopyIsNoLargerThanItsLetter(t *testing.T) {
	letter := sample()
	letter.Attempts, letter.Reason = 1, ""
	c := Entry{Letter: letter.Letter, LetterOffset: 1e15}.copyFor("tasks")
	if a, b := len(stored(c).Headers), len(stored(letter).Headers); a > b {
		t.Errorf("the copy's headers have %d bytes, the letter's %d", a, b)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(stored(sample()).Headers, strings.Repeat("é\xff", 40))
	f.Add(stored(Entry{Letter: sample().Letter}.copyFor("tasks")).Headers, "")
	f.Fuzz(func(t *testing.T, headers []byte, reason string) {
		if e, ok := open(batch.Record{Headers: headers}, "tasks"); ok {
			if again, ok := open(stored(e), "tasks"); !ok || !reflect.DeepEqual(again, e) {
				t.Errorf("%+v was read back as %+v, %v", e, again, ok)
			}
		}
		if short := shorten(reason, minReason); len(short) > minReason || !utf8.ValidString(short) {
			t.Errorf("shorten(%q) = %q", reason, short)
		}
	})
}
