// Package until decides where a replay with --until ends.
package until

import (
	"context"
	"math"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/feed"
)

// Interval is how often a replay should look whether its end has come.
const Interval = 500 * time.Millisecond

// Point is where a replay ends. The zero Point is never.
type Point struct {
	Now  bool // the ends of the logs when they are first looked at
	Time time.Time
}

// Kafka is a wire.Client.
type Kafka interface {
	Offsets(ctx context.Context, t wire.Topic, at int64, partitions ...int32) (map[int32]int64, error)
}

// Replay knows where each partition's scan stops. Find and Stop are for one
// goroutine at a time.
type Replay struct {
	kafka    Kafka
	topic    string // any other is the dead-letter topic
	end      Point
	stops    map[topicKey]map[int32]int64 // exclusive offsets, by partition
	finished chan struct{}
}

// topicKey tells a topic from a former one of its name.
type topicKey struct {
	name string
	id   [16]byte
}

// New returns the replay of a topic up to end.
func New(kafka Kafka, topic string, end Point) *Replay {
	return &Replay{kafka: kafka, topic: topic, end: end, stops: map[topicKey]map[int32]int64{}, finished: make(chan struct{})}
}

// Find fixes the offsets at which a topic's scans stop, once the replay's time
// has come. It reports whether this call fixed them.
func (r *Replay) Find(ctx context.Context, topic wire.Topic) (found bool, err error) {
	key := topicKey{topic.Name, topic.ID}
	if r.end == (Point{}) || r.stops[key] != nil || time.Now().Before(r.end.Time) {
		return false, nil
	}
	// A redriven task is stamped when it is redriven, so no time bounds those.
	at := wire.Latest
	if !r.end.Now && topic.Name == r.topic {
		at = max(r.end.Time.UnixMilli(), 0)
	}
	stops, err := r.kafka.Offsets(ctx, topic, at)
	if err != nil {
		return false, err
	}
	r.stops[key] = stops
	return true, nil
}

// Stop says where a partition's scan ends, as far as is known: before an offset,
// and before the first matching record stamped at or after a time in Unix
// milliseconds. ok is false while nothing ends it.
func (r *Replay) Stop(src feed.Source) (offset, timestamp int64, ok bool) {
	if stops := r.stops[topicKey{src.Topic, src.TopicID}]; stops != nil {
		return stops[src.Index], math.MaxInt64, true // a partition added since stops at 0
	}
	if r.end.Time.IsZero() {
		return 0, 0, false
	}
	return math.MaxInt64, r.end.Time.UnixMilli(), true
}

// Run closes Finished once done reports true. It returns then, or when ctx
// ends, or at once where the replay has no end.
func (r *Replay) Run(ctx context.Context, done func() bool) {
	for r.end != (Point{}) && wake.After(ctx, Interval) {
		if done() {
			close(r.finished)
			return
		}
	}
}

// Finished is closed when the replay has finished all tasks of this member's partitions.
func (r *Replay) Finished() <-chan struct{} { return r.finished }
