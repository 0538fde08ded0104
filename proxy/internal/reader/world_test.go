package reader

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyfan/keyfan/filter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/feed"
	"github.com/keyfan/keyfan/proxy/internal/trouble"
)

// The topics of a world, and the one key that its group takes.
const (
	topic       = "topic"
	deadLetters = "dead"
	mine        = "mine"
)

// world is a reader on a cluster, under a clock that moves only when all wait.
type world struct {
	*Reader
	t       *testing.T
	cluster *cluster
	stale   chan struct{}
	logged  logLines
}

func inWorld(t *testing.T, test func(*world), options ...func(*Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		keys, err := filter.New([]filter.Stream{{Name: "default", Keys: []filter.Pattern{{Text: mine}}}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		w := &world{t: t, cluster: &cluster{logs: map[string][]*log{}, changed: make(chan struct{})}, stale: make(chan struct{}, 1), logged: make(logLines, 100)}
		cfg := Config{
			Fetcher: w.cluster, Control: w.cluster, Group: "g", Filter: keys, Stale: w.stale, Sample: NewSample(),
			WaitRoom: func(ctx context.Context) { wake.After(ctx, time.Second) },
			Log:      slog.New(slog.NewTextHandler(w.logged, nil)),
			Trouble:  trouble.NewBoard(slog.New(slog.NewTextHandler(t.Output(), nil))),
		}
		for _, option := range options {
			option(&cfg)
		}
		w.Reader = New(t.Context(), cfg)
		t.Cleanup(w.Wait)
		test(w)
	})
}

// expectProblem checks that some problem has the text, or with "" that there is none.
func (w *world) expectProblem(text string) {
	w.t.Helper()
	synctest.Wait()
	if got := strings.Join(w.cfg.Trouble.List(), "; "); !strings.Contains(got, text) || text == "" && got != "" {
		w.t.Fatalf("the problems are %q, want %q", got, text)
	}
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// expectLog checks that the reader has logged one line with each text since the last call, and no more.
func (w *world) expectLog(texts ...string) {
	w.t.Helper()
	synctest.Wait()
	var lines []string
	for len(w.logged) > 0 {
		lines = append(lines, <-w.logged)
	}
	if !slices.EqualFunc(lines, texts, strings.Contains) {
		w.t.Fatalf("the log has %q, want %q", lines, texts)
	}
}

// partition is a log, and the tasks that are fed from it.
type partition struct {
	*world
	source feed.Source
	log    *log
	tasks  *tasks
}

// partition adds a partition to a topic, led by broker 0. It is not read yet.
func (w *world) partition(name string) *partition {
	p := &partition{
		world: w, log: &log{},
		tasks: &tasks{events: make(chan string, 1000), at: feed.Position{Epoch: -1}, parked: -1},
	}
	w.cluster.change(func() {
		p.source = feed.Source{Topic: name, Index: int32(len(w.cluster.logs[name])), Redriven: name == deadLetters}
		w.cluster.logs[name] = append(w.cluster.logs[name], p.log)
	})
	return p
}

// route tells the reader where the partition is now.
func (p *partition) route() *partition {
	p.Route(p.source, p.tasks, p.log.route)
	return p
}

func (p *partition) send(key string, values ...string) *partition {
	for _, value := range values {
		p.write(batch.Record{Key: []byte(key), Value: []byte(value)})
	}
	return p
}

func (p *partition) write(r batch.Record) { p.cluster.change(func() { p.log.append(r) }) }

// fail has the next n fetches of the partition refused.
func (p *partition) fail(n int, code wire.Error) {
	p.cluster.change(func() {
		p.log.failures = nil
		for range n {
			p.log.failures = append(p.log.failures, code)
		}
	})
}

// expect awaits the partition's next events, which must all come within a time.
func (p *partition) expect(within time.Duration, events ...string) {
	p.t.Helper()
	late := time.After(within)
	for _, want := range events {
		select {
		case got := <-p.tasks.events:
			if got != want {
				p.t.Fatalf("got %q, want %q", got, want)
			}
		case <-late:
			p.t.Fatalf("no %q within %s", want, within)
		}
	}
}

// expectNothing lets a time go by, in which the partition must have no event.
func (p *partition) expectNothing(d time.Duration) {
	p.t.Helper()
	select {
	case got := <-p.tasks.events:
		p.t.Fatalf("got %q", got)
	case <-time.After(d):
	}
}

// atOnce allows for a few round trips, and for no timer.
const atOnce = 10 * roundTrip
