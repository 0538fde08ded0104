package wire

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOversizeReplyIsRefusedBeforeItIsRead(t *testing.T) {
	var buf []byte
	_, err := readFrame(strings.NewReader("\x7f\xff\xff\xff\x00\x00\x00\x01"), 1, &buf, maxReply)
	if err == nil || !strings.Contains(err.Error(), "the limit is") || cap(buf) > 0 {
		t.Errorf("got %v and a buffer of %d bytes", err, cap(buf))
	}
}

func TestOnlyALongMuteCostsTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for mute, want := range map[time.Duration]error{15 * time.Second: nil, time.Hour: errAgain} {
			now := time.Now()
			c := &conn{pool: &pool{client: &Client{life: t.Context()}}, muted: now, unmuted: now.Add(mute)}
			if err := c.waitOutMute(t.Context()); !errors.Is(err, want) || time.Since(now) != min(mute, maxMute) {
				t.Errorf("a mute of %s ends after %s with %v", mute, time.Since(now), err)
			}
		}
	})
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x09\x00\x00\x00\x01\x01\x07\x01ab"))
	f.Add([]byte("\x15\x03\x03\x00\x02\x02\x50"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 64
		var buf []byte
		body, err := readFrame(bytes.NewReader(data), 1, &buf, limit)
		if cap(buf) > limit || (err == nil && !bytes.HasPrefix(data[8:], body)) {
			t.Errorf("read %q into %d bytes", body, cap(buf))
		}
		if rest, ok := skipTags(data); ok && (len(rest) == len(data) || !bytes.HasSuffix(data, rest)) {
			t.Errorf("skipping the tags left %q", rest)
		}
	})
}
