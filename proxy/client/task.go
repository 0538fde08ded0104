package client

import "time"

// Task is a record that is leased to this worker.
type Task struct {
	// ID names this lease, and differs for each attempt.
	ID     string
	Stream string
	// Key and Value are nil where Kafka has null.
	Key, Value []byte
	Headers    []Header
	// Topic, Partition and Offset name the task: the key for idempotent work.
	Topic     string
	Partition int32
	Offset    int64
	Timestamp time.Time
	Attempt   int // from 1
	// Lease is how long the task is this worker's unless it is extended.
	Lease time.Duration
}

// Header is one header of a record. Keys may repeat, and Value may be nil.
type Header struct {
	Key   string
	Value []byte
}

// wirePair is a key and a value as the API sends them: as text, in base64, or neither.
type wirePair struct {
	Key         *string `json:"key"`
	KeyBase64   []byte  `json:"key_base64"`
	Value       *string `json:"value"`
	ValueBase64 []byte  `json:"value_base64"`
}

func (p wirePair) bytes() (key, value []byte) {
	key, value = p.KeyBase64, p.ValueBase64
	if p.Key != nil {
		key = []byte(*p.Key)
	}
	if p.Value != nil {
		value = []byte(*p.Value)
	}
	return key, value
}

type wireTask struct {
	wirePair
	ID, Stream, Topic string
	Headers           []wirePair
	Partition         int32
	Offset            int64
	Timestamp         string
	Attempt           int
	LeaseSeconds      float64 `json:"lease_seconds"`
}

func (w wireTask) task() Task {
	t := Task{
		ID: w.ID, Stream: w.Stream, Topic: w.Topic, Partition: w.Partition, Offset: w.Offset,
		Attempt: w.Attempt, Lease: time.Duration(w.LeaseSeconds * float64(time.Second)),
	}
	// A producer may stamp any number. One that is no date must not block the task.
	t.Timestamp, _ = time.Parse(time.RFC3339, w.Timestamp)
	t.Key, t.Value = w.bytes()
	for _, h := range w.Headers {
		key, value := h.bytes()
		t.Headers = append(t.Headers, Header{string(key), value})
	}
	return t
}
