package ledger

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

var seeds = flag.Int("seeds", 60, "how many seeds the model test runs")

// model is the naive account of a partition: a flag for every record.
type model struct {
	*world
	rand *rand.Rand
	keys int

	finished  map[int64]bool // ever acked, or in the dead-letter topic
	saved     map[int64]bool // finished, and must never come again
	pending   []int64        // finished since the last commit
	delivered map[int64]bool
	byKey     map[string][]int64
	leases    []lease // what workers hold or held
	exact     bool    // the last commit described everything
	passAt    int64
	passAll   bool
	passOver  bool // it wants no more, and has yet to be ended
	writing   []int64
	skipping  bool // operators skip keys, so the backlog cannot be told

	// These start afresh with each ledger.
	acked     map[int64]bool
	latest    map[string]int64 // the highest offset of a key that has run
	notBefore map[int64]time.Time
}

type lease struct {
	work.ID
	key     string
	until   time.Time
	sure    bool // the worker may rely on it: this ledger or the last commit knows it
	covered bool // the last commit knows it
}

// TestModel drives a ledger and its checkpoint through random traffic, with a
// buffer and a metadata limit small enough to park and to overflow.
func TestModel(t *testing.T) {
	var parked, overflowed, dead int
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, seed)
			for range 1200 {
				before, version, state := m.Ledger, m.Version(), m.state()
				m.step()
				m.audit()
				if m.Ledger == before && m.Version() == version && m.state() != state {
					t.Fatal("the ledger changed and its version did not, so no commit would follow")
				}
				if seed%2 == 1 { // looking moves the horizons, so not in every run
					m.auditThirst()
				}
				if limit := 2*m.cfg.Limit + 64<<10; m.buffer.Used() > limit {
					t.Fatalf("the buffer holds %d bytes of %d", m.buffer.Used(), m.cfg.Limit)
				}
				if slices.ContainsFunc(m.streams, func(s *stream) bool { return s.parked > 0 && !s.estimated }) {
					parked++
				}
				if !m.exact {
					overflowed++
				}
				dead += len(m.writing)
			}
			m.finishAll()
		})
	}
	if *seeds >= 50 && flag.Lookup("test.run").Value.String() == "" && (parked == 0 || overflowed == 0 || dead == 0) {
		t.Errorf("steps with parking %d, overflow %d, dead letters %d: each must occur", parked, overflowed, dead)
	}
}

// state sums up what a commit must not lag behind.
func (m *model) state() int64 {
	sum := m.frontier
	for offset, o := range m.open {
		sum += (offset + 1) * (1 + int64(o.state) + 8*int64(o.attempts))
	}
	return sum
}

// auditThirst checks that the reader would hear of a read that work waits for.
func (m *model) auditThirst() {
	for _, n := range m.needs() {
		if n.urgency == starved && m.pass == nil && !m.Thirsty() {
			m.Fatalf("nobody is asked to read from offset %d", n.from)
		}
	}
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newModel(t *testing.T, seed uint64) *model {
	r := rand.New(rand.NewPCG(seed, 0))
	streams := make([]Policy, 1+r.IntN(3))
	for i := range streams {
		streams[i] = usual
		streams[i].Concurrency = oneOf(r, 1, 1, 1, 3, 0)
	}
	m := &model{
		world: newWorld(t, oneOf[int64](r, 8<<10, 32<<10, 256<<10, 4<<20), streams...), rand: r, keys: oneOf(r, 2, 8, 40, 600),
		finished: map[int64]bool{}, saved: map[int64]bool{}, delivered: map[int64]bool{}, byKey: map[string][]int64{}, exact: true,
	}
	m.metadataLimit, m.cfg.DeadLetters = oneOf(r, 4096, 4096, 4096, 300, 90, 20), r.IntN(2) == 0
	m.skipping = r.IntN(2) == 0
	m.reroute(0)
	m.crash()
	return m
}

// reroute spreads the keys over the streams. Which keys match never changes.
func (m *model) reroute(salt uint64) {
	m.route = func(key []byte) int {
		hash := checkpoint.Hash(key)
		if hash%5 == 4 {
			return -1
		}
		return int((hash>>8 + salt) % uint64(len(m.cfg.Streams)))
	}
}

func (m *model) step() {
	r := m.rand
	switch n := r.IntN(1000); {
	case n < 100:
		for range 1 + r.IntN(25) {
			key := oneOf(r, "k0", "-", fmt.Sprint("k", r.IntN(m.keys)), fmt.Sprint("k", r.IntN(m.keys)), fmt.Sprint("k", r.IntN(m.keys)))
			m.end += int64(r.IntN(12) / 10) // a marker, or a gap
			if r.IntN(60) == 0 {
				m.end += minGap
			}
			m.byKey[key] = append(m.byKey[key], m.end)
			m.produce(key, oneOf(r, 0, 20, 200, 200, 2000))
		}
	case n < 220:
		m.scan(1+r.IntN(60), r.IntN(2) == 0)
	case n < 440:
		m.stepPass()
	case n < 640:
		for range 1 + r.IntN(6) {
			m.pull()
		}
	case n < 870:
		for range 1 + r.IntN(6) {
			m.settle(oneOf(r, work.Ack, work.Ack, work.Ack, work.Ack, work.Nack, work.Nack, work.Extend, work.Release))
		}
	case n < 905:
		m.wait(oneOf(r, time.Second, time.Second, 5*time.Second, 40*time.Second))
	case n < 940:
		m.bury(r.IntN(4) > 0)
	case n < 946:
		m.buffer.Shed()
	case n < 952 && m.skipping:
		m.skipKey()
	case n < 985:
		m.save()
	case n < 993:
		m.save()
		m.crash()
	case n < 995:
		m.cfg.Patterns++
		m.reroute(uint64(m.cfg.Patterns))
		m.saved, m.exact, m.leases = map[int64]bool{}, false, nil // stream tails now cover every key
		m.crash()
	default:
		m.crash()
	}
}

// stepPass does one small part of a catch-up read, so that all else can come between.
func (m *model) stepPass() {
	if m.pass == nil {
		if m.Thirsty() {
			read, _ := m.BeginPass()
			m.passAt, m.passAll, m.passOver = read.From, read.Unmatched, false
		}
		return
	}
	if m.passOver {
		m.EndPass()
		return
	}
	c := m.chunk(m.passAt, 1+m.rand.IntN(80), m.passAll)
	m.passAt, m.passOver = c.Next, !m.Refill(c) || m.rand.IntN(3) == 0
	if m.passOver && m.rand.IntN(2) == 0 {
		m.EndPass()
	}
}

func (m *model) pull() {
	p := Pull{Stream: m.rand.IntN(len(m.streams))}
	if m.rand.IntN(10) == 0 {
		p.Key = fmt.Append(nil, "k", m.rand.IntN(m.keys))
	}
	if m.rand.IntN(20) == 0 {
		p.Gate = func(int, uint64, string, int, time.Time) (time.Time, bool) {
			return m.now.Add(time.Second), m.rand.IntN(2) == 0
		}
	}
	if g, ok := m.Take(m.now, &p); ok {
		m.check(&p, g)
	}
}

// check holds a delivery against the promises.
func (m *model) check(p *Pull, g Grant) {
	key := "-"
	if g.Key != nil {
		key = string(g.Key)
	}
	at, found := slices.BinarySearch(m.byKey[key], g.Offset)
	switch {
	case !found, m.route(g.Key) != p.Stream, p.Key != nil && key != string(p.Key):
		m.Fatalf("a pull of stream %d, key %q got offset %d with key %q", p.Stream, p.Key, g.Offset, key)
	case m.saved[g.Offset], m.acked[g.Offset], slices.Contains(m.pending, g.Offset) && m.exact:
		m.Fatalf("offset %d was finished and came again", g.Offset)
	case m.now.Before(m.notBefore[g.Offset]):
		m.Fatalf("offset %d came before its backoff was over", g.Offset)
	}
	limit := m.cfg.Streams[p.Stream].Concurrency
	if key == "-" {
		limit = 0
	}
	if limit == 1 && !m.delivered[g.Offset] {
		for _, earlier := range m.byKey[key][:at] {
			if !m.finished[earlier] {
				m.Fatalf("key %s: offset %d came before %d was finished", key, g.Offset, earlier)
			}
		}
	}
	if limit == 1 && m.exact && g.Offset < m.latest[key] {
		m.Fatalf("key %s: offset %d came after %d", key, g.Offset, m.latest[key])
	}
	m.latest[key] = max(m.latest[key], g.Offset)
	running := 0
	for _, l := range m.leases {
		if l.sure && m.now.Before(l.until) && l.key == key {
			if running++; l.Offset == g.Offset || running == limit {
				m.Fatalf("key %s: offset %d came while %d runs", key, g.Offset, l.Offset)
			}
		}
	}
	m.delivered[g.Offset] = true
	m.leases = append(m.leases, lease{ID: idOf(g), key: key, until: m.now.Add(g.Lease), sure: true})
}

func (m *model) settle(verb work.Verb) {
	if len(m.leases) == 0 {
		return
	}
	i := m.rand.IntN(len(m.leases))
	l := &m.leases[i]
	live := l.sure && m.now.Before(l.until)
	verdict := m.say(verb, l.ID)
	if verdict == work.Applied {
		m.latest[l.key] = max(m.latest[l.key], l.Offset)
		if delete(m.notBefore, l.Offset); live && verb == work.Nack {
			m.notBefore[l.Offset] = m.now.Add(usual.Backoff)
		}
	}
	switch {
	case verdict != work.Applied && live:
		m.Fatalf("verb %d on the live lease of offset %d: verdict %d", verb, l.Offset, verdict)
	case verdict == work.Later:
		return
	case verdict == work.Applied && verb == work.Extend:
		l.until, l.sure = m.now.Add(usual.Lease), true
		return
	case verdict == work.Applied && verb == work.Ack:
		m.finish(l.Offset)
	}
	id := l.ID
	m.leases = slices.Delete(m.leases, i, i+1)
	// After a crash, the first to claim an attempt has it, even one whose lease had lapsed.
	for i := range m.leases {
		if other := &m.leases[i]; verdict == work.Applied && !live && other.Offset == id.Offset && other.covered {
			other.sure = false
		}
	}
}

func (m *model) finish(offset int64) {
	m.finished[offset], m.acked[offset] = true, true
	m.pending = append(m.pending, offset)
}

func (m *model) bury(ok bool) {
	for _, offset := range m.writing {
		if m.Written(offset, ok); ok {
			m.finish(offset)
		}
	}
	m.writing, m.buffer.WriterStuck = nil, !ok
	m.Recheck()
	for dead, more := m.TakeDead(); more; dead, more = m.TakeDead() {
		if dead.Attempts < usual.MaxAttempts && !m.finished[dead.Offset] {
			m.Fatalf("offset %d is dead after %d attempts", dead.Offset, dead.Attempts)
		}
		m.writing = append(m.writing, dead.Offset)
	}
}

// skipKey is an operator dropping all of a key that has been scanned. The model
// lets those tasks go, and they may or may not come after a crash.
func (m *model) skipKey() {
	key := fmt.Sprint("k", m.rand.IntN(m.keys))
	for _, offset := range m.byKey[key] {
		if offset < m.frontier || m.open[offset] != nil {
			m.finished[offset] = true
		}
	}
	if _, err := m.Ledger.Skip(&status.Selection{Key: []byte(key), Dead: m.cfg.DeadLetters && m.rand.IntN(2) == 0}, 0); err != nil {
		m.Fatal(err)
	}
	m.leases = slices.DeleteFunc(m.leases, func(l lease) bool { return l.key == key })
}

// save commits, and checks that the commit covers every unfinished task.
func (m *model) save() {
	exact, replay := m.commit()
	c, err := checkpoint.Decode(m.offset, m.metadata)
	if err != nil {
		c = checkpoint.Checkpoint{Frontier: m.offset}
	}
	var repeats, backlog int64
	for _, r := range m.log {
		stream := m.route(r.Key)
		if stream < 0 {
			continue
		}
		covered := covers(&c, stream, &r)
		if !covered && !m.finished[r.Offset] {
			m.Fatalf("the commit at %d leaves out the unfinished offset %d", m.offset, r.Offset)
		}
		if r.Offset < m.frontier && !m.saved[r.Offset] && !m.acked[r.Offset] {
			backlog++
		}
		if covered && m.exact && slices.Contains(m.pending, r.Offset) {
			repeats++
		}
	}
	if repeats > replay || exact && m.exact && repeats > 0 {
		m.Fatalf("a restart would repeat %d tasks; the ledger says %d, and exact is %v", repeats, replay, exact)
	}
	var counted int64
	for _, s := range m.streams {
		counted += s.backlog()
	}
	if m.exact && !m.skipping && counted != backlog {
		m.Fatalf("the backlog is %d, and the ledger says %d", backlog, counted)
	}
	// A ledger that began from a coarse checkpoint is no longer held to exactness.
	if m.exact = m.exact && exact; m.exact {
		for _, offset := range m.pending {
			m.saved[offset] = true
		}
	} else {
		clear(m.saved)
	}
	m.pending = nil
	for i := range m.leases {
		l := &m.leases[i]
		l.covered = l.sure && m.now.Before(l.until) && slices.ContainsFunc(c.Entries, func(e checkpoint.Entry) bool {
			return e.Offset == l.Offset && e.State == checkpoint.Leased
		})
	}
}

// covers is what a checkpoint means. Without a fingerprint, its tails hold for every stream.
func covers(c *checkpoint.Checkpoint, stream int, r *batch.Record) bool {
	applies := func(index int) bool { return index == stream || c.Patterns == 0 }
	for index := range c.Streams {
		if applies(index) && r.Offset >= c.From(index) {
			return true
		}
	}
	hash := checkpoint.Hash(r.Key)
	return r.Offset >= c.Frontier || slices.ContainsFunc(c.Entries, func(e checkpoint.Entry) bool {
		if e.State != checkpoint.Tail {
			return e.Offset == r.Offset
		}
		return e.Offset <= r.Offset && e.Hash == hash && applies(e.Stream)
	})
}

func (m *model) crash() {
	m.restart()
	m.pending, m.writing = nil, nil
	m.acked, m.latest, m.notBefore = map[int64]bool{}, map[string]int64{}, map[int64]time.Time{}
	c, _ := checkpoint.Decode(m.offset, m.metadata) // empty if there is none
	for _, e := range c.Entries {
		m.notBefore[e.Offset] = time.Unix(e.RetryAt, 0)
	}
	for i := range m.leases {
		l := &m.leases[i]
		l.sure = l.covered
	}
	// Two leases that one checkpoint cannot tell apart: either may win.
	for i := range m.leases {
		for j := range m.leases {
			if a, b := &m.leases[i], &m.leases[j]; i != j && a.Offset == b.Offset {
				a.sure = false
			}
		}
	}
}

// finishAll lets healthy workers at it: every task must come, and the ledger end empty.
func (m *model) finishAll() {
	m.EndPass()
	m.leases = nil
	for round := 0; m.frontier < m.end || !m.Idle(); round++ {
		if round > 2*len(m.log)+100 {
			m.Fatalf("the ledger is stuck at %+v", m.Snapshot())
		}
		m.wait(2 * time.Minute)
		m.pump()
		m.bury(true)
		for stream := range m.streams {
			p := Pull{Stream: stream}
			for g, ok := m.Take(m.now, &p); ok; g, ok = m.Take(m.now, &p) {
				m.check(&p, g)
				m.settle(work.Ack)
			}
		}
	}
	m.audit()
	for _, r := range m.log {
		if m.route(r.Key) >= 0 && !m.finished[r.Offset] {
			m.Fatalf("offset %d was lost", r.Offset)
		}
	}
	if m.commit(); m.offset != m.end || m.buffer.Used() != 0 || m.TakeLosses() != (Losses{}) {
		m.Fatalf("at the end the commit is %d of %d, and the buffer holds %d", m.offset, m.end, m.buffer.Used())
	}
}
