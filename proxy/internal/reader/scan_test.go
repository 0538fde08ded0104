package reader

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestTheScanFeedsMatchesInOrderAndCountsAllRecords(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.partition(topic).send(mine, "a").send("other", "x").send(mine, "b").route()
		p.expect(atOnce, "a", "b")
		p.expectNothing(time.Minute)
		p.send(mine, "c").expect(atOnce, "c")
		p.expectNothing(time.Second)
		bytes := 0
		for _, b := range p.log.batches {
			bytes += len(b)
		}
		if s := w.Stats(); s.RecordsScanned != 4 || s.ScanBytes != int64(bytes) || s.CatchUpBytes != 0 || len(s.Brokers) != 1 {
			w.t.Errorf("got %+v for %d bytes", s, bytes)
		}
	})
}

func TestAFullBufferMakesTheScanWaitWithoutFetchingAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.partition(topic).send(mine, "a", "b")
		p.tasks.full = true
		p.route().expectNothing(time.Minute)
		if n := len(w.cluster.sent()); n != 1 {
			w.t.Errorf("%d fetches", n)
		}
		p.tasks.change(func() { p.tasks.full = false })
		p.expect(time.Second+atOnce, "a", "b")
	})
}

func TestReadingAheadFetchesNothingTwice(t *testing.T) {
	inWorld(t, func(w *world) {
		p, large := w.partition(topic), strings.Repeat("x", 1<<20)
		for i := range 10 {
			p.send("other", large).send(mine, fmt.Sprint(i))
		}
		p.route().expect(atOnce, strings.Fields("0 1 2 3 4 5 6 7 8 9")...)
		if bytes := w.Stats().ScanBytes; bytes > 11<<20 {
			w.t.Errorf("fetched %d bytes", bytes)
		}
	})
}

func TestADroppedPartitionIsNoLongerFetched(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.partition(topic).send(mine, "a").route()
		p.expect(atOnce, "a")
		w.Drop(p.source)
		p.expectNothing(time.Minute)
		p.send(mine, "b").expectNothing(time.Minute)
	})
}

func TestFetchesKeepToTheRate(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.partition(topic)
		for range 100 {
			p.send("other", strings.Repeat("x", 10_000))
		}
		p.send(mine, "last").route().expectNothing(9 * time.Second)
		p.expect(2*time.Second, "last")
		if b := w.Stats().Brokers[0]; b.Rate != 100_000 || b.PacedSeconds < 9 {
			w.t.Errorf("got %+v", b)
		}
	}, func(cfg *Config) { cfg.FetchRate = 100_000 })
}

// The busy partition is of either topic, and lies on either side of the quiet one.
func TestEveryPartitionGetsItsTurn(t *testing.T) {
	for busy := range 4 {
		inWorld(t, func(w *world) {
			parts := []*partition{w.partition(deadLetters), w.partition(deadLetters), w.partition(topic), w.partition(topic)}
			for range 200 {
				parts[busy].send("other", strings.Repeat("x", 50_000))
			}
			for _, p := range parts {
				p.route()
			}
			for _, p := range append(parts[:busy:busy], parts[busy+1:]...) {
				p.expectNothing(time.Second)
				if p.source.Redriven {
					p.redrive("g", "task", false)
				} else {
					p.send(mine, "task")
				}
				p.expect(time.Second/2, "task")
			}
		}, func(cfg *Config) { cfg.FetchRate = 500_000 })
	}
}

func TestTheSampleHasTheKeysThatWentBy(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cfg.Sample.Want(10)
		w.partition(topic).send("other", "x", "y").send(mine, "a").route().expect(atOnce, "a")
		if got := fmt.Sprintf("%s", w.cfg.Sample.Keys()); got != "[other mine]" {
			w.t.Errorf("got %s", got)
		}
	})
}
