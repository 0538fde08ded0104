package reader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/backpressure"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/feed"
)

const (
	// The buffers of all fetches, three for each broker, share fetchMemory.
	fetchMemory  = 18 << 20
	largestFetch = 4 << 20
	leastFetch   = 256 << 10

	// A throttle has no cap and outlives the quota that caused it, so after
	// longestWait the broker is asked again on a new connection.
	longestWait = 30 * time.Second
)

// broker is the reads from one broker.
type broker struct {
	*Reader
	id               int32
	started          bool          // guarded by Reader.mu
	changed          chan struct{} // a partition has been routed here
	catchUpWanted    chan struct{}
	throttled, paced atomic.Int64 // nanoseconds

	paceMu     sync.Mutex
	pacer      *backpressure.Pacer
	mutedUntil time.Time
	redial     bool      // the throttle goes on past mutedUntil
	pacedUntil time.Time // paced has counted up to here
	starved    bool      // as last noted
}

// broker needs r.mu.
func (r *Reader) broker(id int32) *broker {
	if r.brokers[id] == nil {
		r.brokers[id] = &broker{
			Reader: r, id: id, changed: make(chan struct{}, 1), catchUpWanted: make(chan struct{}, 1),
			pacer: backpressure.NewPacer(float64(r.cfg.FetchRate)),
		}
	}
	return r.brokers[id]
}

func (b *broker) stats() status.Broker {
	b.paceMu.Lock()
	defer b.paceMu.Unlock()
	return status.Broker{
		ID: b.id, Rate: b.pacer.Rate(),
		ThrottleSeconds: time.Duration(b.throttled.Load()).Seconds(), PacedSeconds: time.Duration(b.paced.Load()).Seconds(),
	}
}

// target is one partition's part in a fetch.
type target struct {
	*part
	epoch    int32 // the leader's
	verified bool
	from     feed.Position

	reply *kmsg.FetchResponseTopicPartition
	next  int64 // the offset after the reply's whole batches, or -1
	whole int   // their bytes
}

// targets lists the partitions that this broker leads and that may be read
// now, and how large a fetch may be. waiting is set if others must wait.
func (b *broker) targets(read backpressure.Read) (targets []target, size int, waiting bool) {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.parts {
		switch {
		case p.route.Leader != b.id:
		case now.Before(p.retryAt[read]):
			waiting = true
		default:
			targets = append(targets, target{part: p, epoch: p.route.Epoch, verified: p.verified == p.route.Epoch})
		}
	}
	slices.SortFunc(targets, func(a, b target) int { return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index)) })
	return targets, min(max(fetchMemory/3/len(b.brokers), leastFetch), largestFetch), waiting
}

// pace waits out a throttle and the pacer, and returns how much to ask for.
func (b *broker) pace(ctx context.Context, read backpressure.Read, most int) (size int) {
	for {
		b.paceMu.Lock()
		now := time.Now()
		wait := b.mutedUntil.Sub(now)
		if wait <= 0 {
			if b.redial {
				b.redial = false
				b.cfg.Fetcher.Redial(b.id)
			}
			wait, size = b.pacer.Plan(now, read, most)
			if until := now.Add(wait); wait > 0 && until.After(b.pacedUntil) {
				b.paced.Add(int64(min(wait, until.Sub(b.pacedUntil))))
				b.pacedUntil = until
			}
		}
		b.paceMu.Unlock()
		if wait <= 0 || !wake.After(ctx, wait) {
			return size
		}
	}
}

// fetch sends one request for all targets, and fills in their replies. A
// throttled fetch leaves them without.
func (b *broker) fetch(ctx context.Context, read backpressure.Read, targets []target, size int, wait time.Duration, buf *[]byte) (bytes int, err error) {
	fetch := wire.Fetch{Parts: make([]wire.FetchPart, len(targets)), MaxBytes: size, Wait: wait}
	type name struct {
		topic string
		index int32
	}
	byName := make(map[name]*target, len(targets))
	for i := range targets {
		t := &targets[i]
		byName[name{t.Topic, t.Index}] = t
		fetch.Parts[i] = wire.FetchPart{Topic: t.Topic, TopicID: t.TopicID, Partition: t.Index, Epoch: t.epoch, Offset: t.from.Offset}
	}
	resp, err := b.cfg.Fetcher.Fetch(ctx, b.id, fetch.Request(), buf)
	if err == nil {
		err = wire.Code(resp.ErrorCode)
	}
	if err != nil {
		return 0, err
	}
	reply := backpressure.Reply{Throttle: time.Duration(resp.ThrottleMillis) * time.Millisecond}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			if t := byName[name{topic.Topic, p.Partition}]; t != nil {
				var cut int
				t.reply = p
				t.next, t.whole, cut = batch.Whole(p.RecordBatches)
				reply.Bytes, reply.Whole, reply.Cut = reply.Bytes+len(p.RecordBatches), reply.Whole+t.whole, max(reply.Cut, cut)
			}
		}
	}
	b.observe(ctx, read, reply)
	return reply.Bytes, nil
}

func (b *broker) observe(ctx context.Context, read backpressure.Read, reply backpressure.Reply) {
	b.paceMu.Lock()
	defer b.paceMu.Unlock()
	now := time.Now()
	b.pacer.Observe(now, read, reply)
	if reply.Throttle > 0 {
		b.mutedUntil, b.redial = now.Add(min(reply.Throttle, longestWait)), reply.Throttle > longestWait
	}
	var problem error
	if needed, starved := b.pacer.Starved(); starved {
		quota := fmt.Sprintf("%.1f times what it is", b.pacer.Shortfall())
		if needed > 0 {
			quota = fmt.Sprintf("about %.0f (%s/s)", needed, humanize.Bytes(uint64(needed)))
		}
		problem = fmt.Errorf("the next batch is larger than ten seconds of this client's quota, so it can never arrive: consumer_byte_rate must be at least %s", quota)
	}
	if problem != nil || b.starved {
		b.starved = problem != nil
		b.cfg.Trouble.Note(ctx, fmt.Sprintf("fetching from broker %d within the quota", b.id), problem)
	}
}
