package backpressure

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// brokerMeter is a broker's windowed rate: samples of one second, each begun
// by an event, and dropped 11 s after their last.
type brokerMeter struct{ samples []meterSample }

type meterSample struct {
	first, last time.Time
	sum         float64
}

// record adds an amount and returns the throttle that it earns under quota.
func (m *brokerMeter) record(now time.Time, amount, quota float64) time.Duration {
	if n := len(m.samples); n == 0 || now.Sub(m.samples[n-1].first) >= time.Second {
		m.samples = append(m.samples, meterSample{first: now})
	}
	current := &m.samples[len(m.samples)-1]
	current.last, current.sum = now, current.sum+amount
	for len(m.samples) > 12 || now.Sub(m.samples[0].last) >= 11*time.Second {
		m.samples = m.samples[1:]
	}
	var sum float64
	for _, s := range m.samples {
		sum += s.sum
	}
	length := now.Sub(m.samples[0].first)
	if length < 10*time.Second {
		length = 10*time.Second + length%time.Second
	}
	if quota == 0 {
		return 0
	}
	return max(time.Duration(sum/quota*float64(time.Second))-length, 0).Round(time.Millisecond)
}

// pacerSim is one broker and the fetch loops that read from it.
type pacerSim struct {
	now             time.Time
	quota, requests float64 // bytes and fetches a second; 0 for no limit
	withData        bool    // a throttle for requests leaves the records in the reply
	latency         time.Duration
	batchSize       func() int
	bytesMeter      brokerMeter
	requestMeter    brokerMeter
	loops           []*fetchLoop
}

type fetchLoop struct {
	pacer *Pacer
	read  Read
	idle  bool // the partition has no new records
	due   time.Time
	reply *Reply // in flight
	batch int    // the size of the next batch

	whole    float64 // since the last run began
	lastData time.Time
	pause    time.Duration
}

const (
	simMaxFetch = 8 << 20
	simLink     = 200e6 // bytes a second
)

func newPacerSim(quota float64, batch int) *pacerSim {
	return &pacerSim{now: time.Unix(1e9, 0), quota: quota, latency: time.Millisecond, batchSize: func() int { return batch }}
}

func (s *pacerSim) loop(p *Pacer, r Read) *fetchLoop {
	l := &fetchLoop{pacer: p, read: r, due: s.now, batch: s.batchSize()}
	s.loops = append(s.loops, l)
	return l
}

// run simulates some seconds, and returns the bytes a second that came in whole batches.
func (s *pacerSim) run(seconds float64) float64 {
	end := s.now.Add(time.Duration(seconds * float64(time.Second)))
	for _, l := range s.loops {
		l.whole, l.pause, l.lastData = 0, 0, s.now
	}
	for {
		next := s.loops[0]
		for _, l := range s.loops {
			if l.due.Before(next.due) {
				next = l
			}
		}
		if next.due.After(end) {
			break
		}
		s.now = next.due
		s.step(next)
	}
	s.now = end
	var whole float64
	for _, l := range s.loops {
		whole += l.whole
	}
	return whole / seconds
}

func (s *pacerSim) step(l *fetchLoop) {
	if reply := l.reply; reply != nil {
		l.pacer.Observe(s.now, l.read, *reply)
		if reply.Whole > 0 {
			l.whole += float64(reply.Whole)
			l.pause, l.lastData = max(l.pause, s.now.Sub(l.lastData)), s.now
		}
		l.reply, l.due = nil, s.now.Add(min(reply.Throttle, 30*time.Second))
		return
	}
	wait, size := l.pacer.Plan(s.now, l.read, simMaxFetch)
	if wait == 0 {
		reply := s.fetch(l, size)
		l.reply, wait = &reply, s.latency+time.Duration(float64(reply.Bytes)/simLink*float64(time.Second))
		if l.idle {
			wait = 500 * time.Millisecond
		}
	}
	l.due = s.now.Add(wait)
}

func (s *pacerSim) fetch(l *fetchLoop, size int) Reply {
	const overhead = 300
	if s.quota > 0 {
		size = min(size, int(10*s.quota))
	}
	var reply Reply
	next := l.batch
	for !l.idle && (reply.Whole == 0 || reply.Whole+next <= size) {
		reply.Whole += next
		next = s.batchSize()
	}
	if reply.Bytes = reply.Whole; !l.idle && reply.Whole < size {
		reply.Bytes, reply.Cut = size, next
	}
	forBytes := s.bytesMeter.record(s.now, float64(reply.Bytes+overhead), s.quota)
	reply.Throttle = min(s.requestMeter.record(s.now, 1, s.requests), time.Second)
	if forBytes > 0 || reply.Throttle > 0 && !s.withData {
		s.bytesMeter.record(s.now, -float64(reply.Bytes+overhead), 0)
		return Reply{Throttle: max(forBytes, reply.Throttle)}
	}
	l.batch = next
	return reply
}

func wantBetween(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	t.Logf("%s: %.3f", what, got)
	if got < low || got > high {
		t.Errorf("%s is %.3f, want %g to %g", what, got, low, high)
	}
}

func TestPacerUsesTheQuotaEvenly(t *testing.T) {
	for _, quota := range []float64{500e3, 5e6, 20e6} {
		for _, batch := range []int{1 << 10, 16 << 10, 64 << 10} {
			for _, spread := range []float64{0.01, 0.9} {
				t.Run(fmt.Sprintf("quota %g batch %d spread %g", quota, batch, spread), func(t *testing.T) {
					random := rand.New(rand.NewPCG(1, 2))
					s := newPacerSim(quota, batch)
					s.batchSize = func() int { return int(float64(batch) * (1 + spread*(2*random.Float64()-1))) }
					l := s.loop(NewPacer(0), Scan)
					s.run(30)
					wantBetween(t, "share of the quota", s.run(120)/quota, 0.92, 1)
					wantBetween(t, "longest pause", l.pause.Seconds(), 0, 0.4+2*float64(batch)/quota)
					wantBetween(t, "rate over quota", l.pacer.Rate()/quota, 0.9, 1.15)
				})
			}
		}
	}
}

func TestPacerKeepsUpWithADistantBroker(t *testing.T) {
	s := newPacerSim(5e6, 64<<10)
	s.latency = 80 * time.Millisecond
	s.loop(NewPacer(0), Scan)
	s.run(30)
	wantBetween(t, "share of the quota", s.run(120)/5e6, 0.9, 1)
}

func TestPacerFollowsTheQuota(t *testing.T) {
	for _, c := range []struct{ from, to, settle float64 }{
		{5e6, 6e6, 60}, {5e6, 10e6, 75}, {500e3, 20e6, 90}, {5e6, 4e6, 30}, {5e6, 2e6, 45}, {5e6, 500e3, 60},
	} {
		t.Run(fmt.Sprintf("%g to %g", c.from, c.to), func(t *testing.T) {
			s := newPacerSim(c.from, 64<<10)
			s.loop(NewPacer(0), Scan)
			s.run(60)
			s.quota = c.to
			s.run(c.settle)
			wantBetween(t, "share of the new quota", s.run(60)/c.to, 0.9, 1.02)
		})
	}
}

func TestPacerForgetsALiftedQuota(t *testing.T) {
	s := newPacerSim(5e6, 64<<10)
	l := s.loop(NewPacer(0), Scan)
	s.run(60)
	s.quota = 0
	s.run(70)
	wantBetween(t, "share of the link", s.run(5)/simLink, 0.9, 1.01)
	wantBetween(t, "rate", l.pacer.Rate(), 0, 0)
}

func TestPacerKeepsItsRateWhileIdle(t *testing.T) {
	s := newPacerSim(5e6, 64<<10)
	l := s.loop(NewPacer(0), Scan)
	s.run(60)
	l.idle = true
	s.run(3600)
	l.idle = false
	wantBetween(t, "share of the quota", s.run(60)/5e6, 0.9, 1.05)
	wantBetween(t, "longest pause", l.pause.Seconds(), 0, 1)
}

func TestPacerRecoversFromAQuarantine(t *testing.T) {
	for _, batch := range []int{200, 64 << 10} { // the small ones trickle through
		s := newPacerSim(1e6, batch)
		s.loop(NewPacer(0), Scan)
		s.run(40)
		s.quota = 1024
		wantBetween(t, "bytes a second in quarantine", s.run(300), 0, 1100)
		s.quota = 1e6
		wantBetween(t, "seconds of quota read right after", s.run(31)*31/1e6, 9, 45)
		s.run(30)
		wantBetween(t, "share of the quota", s.run(60)/1e6, 0.9, 1.02)
	}
}

func TestPacerHonoursTheLimit(t *testing.T) {
	for _, c := range []struct{ limit, quota, want float64 }{{1e6, 0, 1e6}, {1e6, 5e6, 1e6}, {5e6, 1e6, 1e6}, {2000, 0, 2000}} {
		s := newPacerSim(c.quota, 16<<10)
		s.loop(NewPacer(c.limit), Scan)
		s.run(30)
		wantBetween(t, fmt.Sprintf("share under %+v", c), s.run(600)/c.want, 0.92, 1.01)
	}
}

func TestPacerGivesCatchupHalf(t *testing.T) {
	s := newPacerSim(5e6, 64<<10)
	p := NewPacer(0)
	scan, catchup := s.loop(p, Scan), s.loop(p, Catchup)
	s.run(30)
	wantBetween(t, "share of the quota", s.run(120)/5e6, 0.9, 1)
	wantBetween(t, "catch-up's share", catchup.whole/120/5e6, 0.4, 0.505)

	scan.idle = true
	wantBetween(t, "catch-up's share beside an idle scan", s.run(60)/5e6, 0.9, 1.02)

	scan.idle = false
	s.run(5)
	wantBetween(t, "the scan's share once it has records", scan.whole/5/5e6, 0.35, 0.7)

	s.loops = []*fetchLoop{catchup}
	wantBetween(t, "catch-up's share beside a paused scan", s.run(60)/5e6, 0.9, 1.02)
}

func TestPacersShareAQuota(t *testing.T) {
	s := newPacerSim(5e6, 64<<10)
	s.loop(NewPacer(0), Scan)
	s.run(60)
	late := s.loop(NewPacer(0), Scan)
	s.run(120)
	wantBetween(t, "share of the quota", s.run(300)/5e6, 0.9, 1.01)
	wantBetween(t, "the newcomer's share", late.whole/300/5e6, 0.2, 0.8)
}

func TestPacerUnderARequestQuota(t *testing.T) {
	for _, withData := range []bool{true, false} {
		for _, batch := range []int{4 << 10, 64 << 10} {
			s := newPacerSim(0, batch)
			s.requests, s.withData = 4, withData
			l := s.loop(NewPacer(0), Scan)
			s.run(300)
			least := 0.95
			if !withData {
				least = 0.2 // these look like throttles for bytes
			}
			wantBetween(t, fmt.Sprintf("share of four full fetches a second (data %t)", withData), s.run(300)/(4*simMaxFetch), least, 1.1)
			if _, starved := l.pacer.Starved(); starved || withData && l.pacer.Rate() != 0 {
				t.Errorf("starved is %t and the rate %g", starved, l.pacer.Rate())
			}
		}
	}
}

func TestPacerNoticesABatchThatCannotFit(t *testing.T) {
	const quota, huge = 50e3, 1 << 20
	for _, fromTheStart := range []bool{true, false} {
		s := newPacerSim(quota, 4<<10)
		l := s.loop(NewPacer(0), Scan)
		if !fromTheStart {
			s.run(60)
		}
		if _, starved := l.pacer.Starved(); starved {
			t.Fatal("starved by small batches")
		}
		l.batch = huge
		s.run(70)
		needed, starved := l.pacer.Starved()
		if !starved {
			t.Fatal("not starved")
		}
		wantBetween(t, "shortfall", l.pacer.Shortfall()*quota/(huge/10), 1, 1.15)
		if fromTheStart {
			wantBetween(t, "needed, with nothing to go by", needed, 0, 0)
		} else {
			wantBetween(t, "needed", needed/(huge/10), 0.9, 1.3)
		}

		s.quota = math.Ceil(quota * l.pacer.Shortfall())
		if s.run(30); l.whole < huge {
			t.Error("the quota that it named does not let the batch through")
		}
		if _, starved := l.pacer.Starved(); starved {
			t.Error("still starved")
		}
	}
}
