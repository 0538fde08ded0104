package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/keyfan/keyfan/internal/wake"
)

// scaled is n in a run of the usual size or more, and fewer in a smaller one.
func (b *bench) scaled(n int) int { return max(n*min(b.records, usualRecords)/usualRecords, 1) }

func count(n int) string { return humanize.Comma(int64(n)) }

// besidePulls runs f while so many workers pull with the default wait, again and
// again. With keyed, each names a key that no record has. It fails if any pull does.
func (s *sidecar) besidePulls(pulls int, keyed bool, f func() error) error {
	failed := make(chan error, pulls)
	for i := range pulls {
		w, body := newWorker(s.socket), []byte(`{}`)
		if keyed {
			body = fmt.Appendf(nil, `{"key":"quiet-%d"}`, i)
		}
		// This connects them one by one, so that the socket's queue never fills.
		if _, err := w.call("POST", "/v1/ack", nil); err != nil {
			return err
		}
		go func() { failed <- s.keepPulling(w, body) }()
	}
	time.Sleep(200 * time.Millisecond) // for the last pulls to arrive
	err := f()
	if len(failed) > 0 {
		err = errors.Join(err, fmt.Errorf("%d waiting pulls failed: %w", len(failed), <-failed))
	}
	return err
}

// manyWaiting measures a sidecar without tasks through two waits of nearly as many pulls as it takes.
func (b *bench) manyWaiting() error {
	pulls := b.scaled(9900)
	label := fmt.Sprintf("Idle, %s waiting pulls", count(pulls))
	b.announce(label)
	now, err := b.idleBeside(b.keyfan, pulls)
	if err != nil {
		return err
	}
	b.report.atMost(label, "of a core", now.coreShare(), 5, "%")
	b.report.atMost(label, "peak memory", now.peak, memoryBound, " MiB")
	if b.before == "" {
		return nil
	}
	before, err := b.idleBeside(b.before, pulls)
	if err == nil {
		b.report.ratio(label, "keyfan", "CPU, ms a second", 10*now.coreShare(), 10*before.coreShare())
		b.report.ratio(label, "keyfan", "peak, MiB", now.peak, before.peak)
	}
	return err
}

func (b *bench) idleBeside(binary string, pulls int) (result sample, err error) {
	t, err := b.topic(shape{partitions: 6, size: 200, codec: "none"})
	if err != nil {
		return sample{}, err
	}
	s, err := b.startSidecar(binary, t)
	if err != nil {
		return sample{}, err
	}
	defer s.stop(&err)
	err = s.besidePulls(pulls, false, func() (err error) {
		result, err = s.idling(time.Duration(b.scaled(40_000)) * time.Millisecond)
		return err
	})
	return result, err
}

// quietKeys measures what pulls that wait for other keys add to a busy worker's tasks.
func (b *bench) quietKeys() error {
	t, err := b.topic(shape{records: b.records / 500, keys: 1000, partitions: 100, size: 200, codec: "none"})
	if err != nil {
		return err
	}
	beside := func(name string, pulls int) contender {
		return contender{name: name, with: func(binary string) (result sample, err error) {
			s, err := b.startSidecar(binary, t)
			if err != nil {
				return sample{}, err
			}
			defer s.stop(&err)
			if err := s.awaitScan(t); err != nil {
				return sample{}, err
			}
			err = s.besidePulls(pulls, true, func() (err error) {
				result, err = s.during(t.records, func() error { return work(s.socket, t.records, 1, nil) })
				return err
			})
			return result, err
		}}
	}
	const label = "One task a pull, 100 partitions"
	crowded, alone := beside("beside 500 pulls for quiet keys", 500), beside("alone", 0)
	m, err := b.compare(label, crowded, alone)
	if err != nil {
		return err
	}
	b.report.cpu(label+", "+crowded.name, m, crowded.name, alone.name, 1.5)
	return b.manyPartitions()
}

// manyPartitions delivers a whole topic beside pulls for quiet keys, and probes the sidecar meanwhile.
// It leaves out the binary of -before, which may never finish.
func (b *bench) manyPartitions() (err error) {
	t, err := b.topic(shape{records: b.records / 100, keys: 10_000, partitions: b.scaled(1000), size: 200, codec: "none"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.drop(t)) }()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	admin := free.Addr().String()
	_ = free.Close() // nothing has connected
	s, err := b.startSidecar(b.keyfan, t, "--admin", admin)
	if err != nil {
		return err
	}
	defer s.stop(&err)
	pulls := b.scaled(2000)
	label := fmt.Sprintf("One task a pull, %s partitions, beside %s pulls for quiet keys", count(t.partitions), count(pulls))
	b.announce(label)
	return s.besidePulls(pulls, true, func() error {
		working, done := context.WithCancel(s.ctx)
		var probes errgroup.Group
		var slowest time.Duration
		probes.Go(func() (err error) {
			slowest, err = slowestProbe(working, "http://"+admin+"/readyz")
			return err
		})
		result, err := s.during(t.records, func() error { return work(s.socket, t.records, 1, nil) })
		done()
		if err = errors.Join(err, probes.Wait()); err == nil {
			detail := fmt.Sprintf("the slowest `/readyz`, at %.0f tasks a second", float64(t.records)/result.wall)
			b.report.atMost(label, detail, 1000*slowest.Seconds(), 1000, " ms")
		}
		return err
	})
}

// slowestProbe asks ten times a second until ctx ends, and at least once.
func slowestProbe(ctx context.Context, url string) (slowest time.Duration, err error) {
	client := http.Client{Timeout: 10 * time.Second}
	for {
		began := time.Now()
		resp, err := client.Get(url)
		if err != nil {
			return 0, err
		}
		if _ = resp.Body.Close(); resp.StatusCode != http.StatusOK {
			return 0, fmt.Errorf("%s answered %s", url, resp.Status)
		}
		if slowest = max(slowest, time.Since(began)); !wake.After(ctx, 100*time.Millisecond) {
			return slowest, nil
		}
	}
}
