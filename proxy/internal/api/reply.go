package api

import (
	"encoding/base64"
	"runtime"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

const (
	// maxReply is the size at which a pull's reply takes no further task.
	maxReply = 8 << 20
	// taskOverhead is about what a task's id, names and numbers add to its record.
	taskOverhead = 300
	// lastMillisecond ends the year 9999, and what RFC 3339 can say.
	lastMillisecond = 253402300799999
)

// recordBudget is how many bytes of records fit in a reply of so many tasks,
// allowing for the third that base64, or the escapes of usual text, adds.
func recordBudget(tasks int) int {
	return (maxReply - tasks*taskOverhead) / 4 * 3
}

// taskWriter encodes the tasks of one reply, with no allocation and no reflection.
type taskWriter struct {
	*jx.Writer
	base64 bool

	// Neighbouring tasks mostly share their second, so its text is kept.
	second int64
	clock  [len("2006-01-02T15:04:05")]byte
	// They share their stream and topic too.
	stream, topic written
}

// written is a string, and where the reply has it as JSON.
type written struct {
	text     string
	from, to int
}

func (w *taskWriter) name(last *written, text string) {
	if last.to > 0 && last.text == text {
		w.Buf = append(w.Buf, w.Buf[last.from:last.to]...)
		return
	}
	from := len(w.Buf)
	w.Str(text)
	*last = written{text, from, len(w.Buf)}
}

// prefetch loads the start of each task's record into the CPU's cache. A record
// has waited long and is cold, and in one tight loop the misses overlap.
func prefetch(tasks []work.Task) {
	var sum byte
	for i := range tasks {
		key, value := tasks[i].Key, tasks[i].Value
		if len(key) > 0 {
			sum += key[0]
		}
		for at := min(len(value), 256) - 1; at >= 0; at -= 64 {
			sum += value[at]
		}
	}
	runtime.KeepAlive(sum)
}

// writeTasks writes a JSON list of as many tasks as fit, at least one, and returns how many.
func writeTasks(out *jx.Writer, tasks []work.Task, useBase64 bool) int {
	w := taskWriter{Writer: out, base64: useBase64, second: -1}
	prefetch(tasks)
	w.ArrStart()
	n := 0
	for ; n < len(tasks) && len(w.Buf) < maxReply; n++ {
		if n > 0 {
			w.Comma()
		}
		w.task(&tasks[n])
	}
	w.ArrEnd()
	return n
}

func (w *taskWriter) raw(s string) { w.Buf = append(w.Buf, s...) }

func (w *taskWriter) task(t *work.Task) {
	w.raw(`{"id":"`)
	w.Buf = t.ID.Append(w.Buf)
	w.raw(`","stream":`)
	w.name(&w.stream, t.Stream)
	w.bytes(`,"key`, t.Key)
	w.bytes(`,"value`, t.Value)
	w.raw(`,"headers":[`)
	if t.Headers != nil {
		w.headers(t.Headers)
	}
	w.raw(`],"topic":`)
	w.name(&w.topic, t.Topic)
	w.raw(`,"partition":`)
	w.Int32(t.Partition)
	w.raw(`,"offset":`)
	w.Int64(t.Offset)
	w.raw(`,"timestamp":"`)
	w.timestamp(t.Timestamp)
	w.raw(`","attempt":`)
	w.Int32(t.ID.Attempt)
	w.raw(`,"lease_seconds":`)
	if t.Lease%time.Second == 0 {
		w.Int64(int64(t.Lease / time.Second))
	} else {
		w.Buf = strconv.AppendFloat(w.Buf, float64(t.Lease.Milliseconds())/1000, 'f', -1, 64)
	}
	w.raw(`}`)
}

func (w *taskWriter) headers(raw []byte) {
	open := `{"key`
	for key, value := range batch.Headers(raw) {
		w.bytes(open, key)
		w.bytes(`,"value`, value)
		w.raw(`}`)
		open = `,{"key`
	}
}

// bytes finishes a field's name, with "_base64" where that is called for, and writes its value.
func (w *taskWriter) bytes(name string, b []byte) {
	w.raw(name)
	encode := w.base64 || !utf8.Valid(b)
	if encode {
		w.raw(`_base64`)
	}
	w.raw(`":`)
	switch {
	case b == nil:
		w.raw(`null`)
	case encode:
		w.raw(`"`)
		w.Buf = base64.StdEncoding.AppendEncode(w.Buf, b)
		w.raw(`"`)
	default:
		w.Buf = appendText(w.Buf, b)
	}
}

// timestamp keeps to the years 1970 to 9999. A producer can stamp any number,
// and one time that a worker cannot parse would spoil the whole reply.
func (w *taskWriter) timestamp(ms int64) {
	ms = min(max(ms, 0), lastMillisecond)
	if second := ms / 1000; second != w.second {
		w.second = second
		var scratch [len(time.RFC3339)]byte
		copy(w.clock[:], time.Unix(second, 0).UTC().AppendFormat(scratch[:0], time.RFC3339))
	}
	w.Buf = append(w.Buf, w.clock[:]...)
	w.Buf = append(w.Buf, '.', byte('0'+ms/100%10), byte('0'+ms/10%10), byte('0'+ms%10), 'Z')
}

func writeLost(w *jx.Writer, lost []work.ID) {
	w.RawStr(`"lost":[`)
	for i, id := range lost {
		if i > 0 {
			w.Comma()
		}
		w.Buf = append(id.Append(append(w.Buf, '"')), '"')
	}
	w.ArrEnd()
}
