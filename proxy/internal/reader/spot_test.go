package reader

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/proxy/internal/feed"
)

// spot reads two of the partition's batches, which are all of one size.
func (p *partition) spot(from int64) (keys string, got Spotted, err error) {
	got, err = p.Spot(p.t.Context(), p.source, Spot{From: from, Size: 2 * len(p.log.batches[0]), See: func(key []byte) { keys += string(key) }})
	return keys, got, err
}

func lettered(w *world) *partition {
	p := w.partition(topic)
	for key := range strings.SplitSeq("abcde", "") {
		p.send(key, "value")
	}
	return p
}

func TestASpotReadShowsKeysAndIsCountedApart(t *testing.T) {
	inWorld(t, func(w *world) {
		p := lettered(w)
		if _, _, err := p.spot(1); !errors.Is(err, errNotRouted) {
			w.t.Errorf("before it is routed: %v", err)
		}
		keys, got, err := p.route().spot(1)
		bytes := 2 * len(p.log.batches[0])
		if want := (Spotted{Next: 3, Offsets: 2, Whole: bytes, Bytes: bytes}); keys != "bc" || got != want || err != nil {
			w.t.Errorf("got %q, %+v, %v", keys, got, err)
		}
		if s := w.Stats(); s.SpotBytes != int64(bytes) || s.CatchUpBytes != 0 {
			w.t.Errorf("the figures are %+v", s)
		}
		if _, _, err := p.spot(5); !errors.Is(err, errNoRecords) {
			w.t.Errorf("at the end: %v", err)
		}
		if _, _, err := p.spot(6); !errors.Is(err, wire.OffsetOutOfRange) {
			w.t.Errorf("past the end: %v", err)
		}
	})
}

func TestASpotReadGoesToTheRackOrElseTheLeader(t *testing.T) {
	inWorld(t, func(w *world) {
		p := lettered(w)
		w.cluster.change(func() { w.cluster.selector, p.log.replicated, p.log.route.InSync = true, true, []int32{0, 1} })
		p.route()
		expect := func(want ...int32) {
			w.t.Helper()
			before := len(w.cluster.sent())
			keys, _, err := p.spot(3)
			var asked []int32
			for _, f := range w.cluster.sent()[before:] {
				if f.Topics[0].Partitions[0].FetchOffset == 3 {
					asked = append(asked, f.broker)
				}
			}
			if keys != "de" || err != nil || !slices.Equal(asked, want) {
				w.t.Errorf("got %q and %v from the brokers %v, want %v", keys, err, asked, want)
			}
		}
		expect(0, 1)
		w.cluster.change(func() { w.cluster.down = map[int32]bool{1: true} })
		expect(0, 1, 0)
	}, func(c *Config) { c.Rack = "b" })
}

func TestAScanShowsEveryKeyToTheCheck(t *testing.T) {
	checked := make(chan string, 1)
	inWorld(t, func(w *world) {
		lettered(w).route().expectNothing(atOnce)
	}, func(c *Config) {
		c.Check = func(feed.Source) (see func([]byte), done func()) {
			keys := ""
			return func(key []byte) { keys += string(key) }, func() { checked <- keys }
		}
	})
	if len(checked) != 1 || <-checked != "abcde" {
		t.Error("the check did not see the five keys")
	}
}
