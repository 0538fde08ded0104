package journal_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/backpressure/quota"
	"github.com/keyfan/keyfan/internal/quotas/journal"
)

var user = quota.Slot{Entity: quota.Entity{User: "u"}, Key: quota.ConsumerByteRate}

func TestStoredFormat(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	s := journal.NewState()
	var got []string
	for line := range bytes.Lines(data) {
		e, err := journal.Decode(line)
		again, _ := json.Marshal(e)
		if err = errors.Join(err, s.Add(e)); err != nil || !bytes.Equal(again, bytes.TrimSpace(line)) {
			t.Fatalf("%s is written as %s: %v", line, again, err)
		}
		step := fmt.Sprint(*s.Want(user, e.Time))
		for _, o := range s.Overrides {
			step += fmt.Sprint(" ", o.State(e.Time), "/", len(o.Changes))
		}
		got = append(got, step)
	}
	if want := "5000, 1000 live/1, 1000 live/1, 1000 live/2, 5000 overdue/2, 5000 reverted/2, 5000 reverted/2"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	if len(s.Pending) > 0 {
		t.Errorf("%v is still pending", s.Pending)
	}
	if err := s.Add(journal.Event{Number: 8}); err == nil {
		t.Error("a gap went unnoticed")
	}
}

func TestOtherRecords(t *testing.T) {
	for _, value := range []string{"", "hello", "{}", `{"number":1}`} {
		if _, err := journal.Decode([]byte(value)); !errors.Is(err, journal.ErrForeign) {
			t.Errorf("%q gives %v", value, err)
		}
	}
	if _, err := journal.Decode([]byte(`{"keyfan_quota_journal":2,"number":"x"}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later format gives %v", err)
	}
}
