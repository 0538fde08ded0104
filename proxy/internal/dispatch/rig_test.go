package dispatch

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/feed"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// rig is a dispatcher with two streams, a and b, and two partitions. A key's
// first letter names its stream.
type rig struct {
	testing.TB
	*Dispatcher
	parts []*Partition
}

func newRig(t testing.TB, partitions int, adjust func(*Config)) *rig {
	r := &rig{TB: t}
	policy := ledger.Policy{Lease: time.Minute, Backoff: time.Second, MaxBackoff: time.Minute, Concurrency: 1, MaxAttempts: 3}
	cfg := Config{
		Streams: []Stream{{Name: "a", Policy: policy}, {Name: "b", Policy: policy}}, Patterns: 1, Buffer: 64 << 10,
		Log: slog.New(slog.DiscardHandler), Reaches: func(key []byte, stream int) bool { return int(key[0]-'a') == stream },
	}
	if adjust != nil {
		adjust(&cfg)
	}
	r.Dispatcher = New(cfg)
	r.SetFreshUntil(time.Now().AddDate(1, 0, 0))
	for index := range int32(partitions) {
		r.parts = append(r.parts, r.Open(feed.Source{Topic: "tasks", Index: index}, &checkpoint.Checkpoint{Patterns: 1, Epoch: -1}, -1))
	}
	return r
}

// loopGuard is a context that notices a loop which selects on it without rest.
type loopGuard struct {
	context.Context
	rounds atomic.Int64
	busy   func()
}

func (g *loopGuard) Done() <-chan struct{} {
	if g.rounds.Add(1) == 100_000 {
		g.busy()
	}
	return g.Context.Done()
}

// run gives a test a running dispatcher, under a clock that moves only while all sleep.
func run(t *testing.T, adjust func(*Config), test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, adjust)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go r.Run(&loopGuard{Context: ctx, busy: func() {
			t.Error("the dispatcher is in a busy loop")
			cancel()
		}})
		synctest.Wait()
		test(r)
	})
}

// records is a chunk with a record of 1 kB for each key, from an offset on.
func records(from int64, keys string) batch.Chunk {
	c := batch.Chunk{Next: from}
	for key := range strings.FieldsSeq(keys) {
		record := batch.Record{Offset: c.Next, Timestamp: 1000 + c.Next, Key: []byte(key), Value: make([]byte, 1000)}
		c.Matches, c.Next = append(c.Matches, batch.Match{Record: record, Stream: int(key[0] - 'a')}), c.Next+1
	}
	return c
}

// scan feeds a partition as the reader does, and closes the channel when it is through.
func (r *rig) scan(partition int, keys string) <-chan struct{} {
	p, done := r.parts[partition], make(chan struct{})
	from, _ := p.Frontier()
	c := records(from.Offset, keys)
	p.SetEnd(c.Next)
	go func() {
		defer close(done)
		for fed, _ := p.Append(from, c); fed == feed.Full && r.Context().Err() == nil; fed, _ = p.Append(from, c) {
			r.WaitRoom(r.Context())
		}
	}()
	synctest.Wait()
	return done
}

// expect pulls up to limit tasks of any stream, and wants those keys.
func (r *rig) expect(limit int, keys string) []work.Task {
	r.Helper()
	tasks, err := r.Take(r.Context(), work.Take{Max: limit})
	var got []string
	for _, task := range tasks {
		got = append(got, string(task.Key))
	}
	if err != nil || strings.Join(got, " ") != keys {
		r.Fatalf("got %q, want %q; error: %v", got, keys, err)
	}
	return tasks
}

func (r *rig) settle(s work.Settle, want work.Verdict, tasks ...work.Task) {
	r.Helper()
	for _, task := range tasks {
		s.IDs = append(s.IDs, task.ID)
	}
	answers, err := r.Settle(r.Context(), s)
	for _, answer := range answers {
		if answer.Verdict != want {
			r.Errorf("verb %d: verdict %d, want %d", s.Verb, answer.Verdict, want)
		}
	}
	if err != nil {
		r.Error(err)
	}
}

func (r *rig) ack(tasks ...work.Task) {
	r.Helper()
	r.settle(work.Settle{Verb: work.Ack}, work.Applied, tasks...)
}

// fired reports whether a channel receives, once all else has come to rest.
func fired(c <-chan struct{}) bool {
	synctest.Wait()
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// after wants a channel to receive within a span of time from now.
func (r *rig) after(c <-chan struct{}, least, most time.Duration) {
	r.Helper()
	began := time.Now()
	select {
	case <-c:
	case <-time.After(time.Hour):
	}
	if took := time.Since(began); took < least || took > most {
		r.Fatalf("it took %v, want %v to %v", took, least, most)
	}
}
