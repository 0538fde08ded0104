package ledger_test

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/unfinished"
	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/buffer"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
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
	records   []batch.Record     // all that were produced and not cut off
	byKey     map[string][]int64 // their offsets, by laneOf
	leases    []lease            // what workers hold or held
	exact     bool               // the last commit described everything
	synced    bool               // the sync streams have been kept exact so far
	marked    bool               // the last commit had every lease's mark
	batching  bool               // pulls ask for runs
	history   []work.ID          // every lease given
	ended     []lease            // those that were given back, or taken back, under a ledger that has committed
	reading   bool
	passAt    int64
	passAll   bool
	passOver  bool // it wants no more, and has yet to be ended
	writing   []int64
	skipping  bool // operators skip keys, so the backlog cannot be told
	seeking   bool // pulls by key put lanes ahead, with the same effect

	deleting  bool           // Kafka deletes records and cuts the log back
	deleted   map[int64]bool // the matching records that retention or compaction took
	miscount  bool           // Kafka took records that the backlog may still count
	cutLeases []work.ID      // leases of records that were cut off the log
	reported  int64          // offsets that the ledgers reported as lost

	// These start afresh with each ledger.
	acked     map[int64]bool
	latest    map[string]int64 // the highest offset of a key that has run
	notBefore map[int64]time.Time
}

type lease struct {
	work.ID
	key       string
	run       uint64 // the nonce of its run's first task
	alone     bool
	until     time.Time
	inherited bool // its ledger is gone
	sure      bool // the worker may rely on it: this ledger or the last commit knows it
	covered   bool // the last commit knows it
}

// TestModel drives a ledger and its checkpoint through random traffic, with a buffer,
// a spill and a metadata limit small enough to overflow, and a disk that fails.
func TestModel(t *testing.T) {
	var parked, overflowed, dead, lost, unspilled, failed, ahead, spans, cramped int
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, seed)
			for range 1200 {
				before, state := m.Ledger, m.state()
				m.unsaved = false
				m.step()
				m.effects()
				m.audit()
				m.checkLosses()
				if m.Ledger == before && !m.unsaved && m.state() != state {
					t.Fatal("the ledger changed and its effects do not say so, so no commit would follow")
				}
				m.auditReads()
				if limit := 2*m.limit + 64<<10; m.buffer.Used() > limit {
					t.Fatalf("the buffer holds %d bytes of %d", m.buffer.Used(), m.limit)
				}
				if slices.ContainsFunc(m.Streams, func(s *ledger.Stream) bool { return s.Waiting.Parked > 0 && !s.Waiting.Estimated }) {
					parked++
				}
				for _, s := range m.Streams {
					for n := range s.Window.All() {
						spans += map[bool]int{true: 1}[n.Resuming()]
					}
					cramped += map[bool]int{true: 1}[s.Cramped() && m.synced && !m.exact]
				}
				if !m.exact {
					overflowed++
				}
				dead, ahead = dead+len(m.writing), ahead+m.buffer.Book.LanesAhead
				unspilled, failed, m.loaded, m.failed = unspilled+m.loaded, failed+m.failed, 0, 0
			}
			m.finishAll()
			lost += int(m.reported)
		})
	}
	if *seeds >= 50 && flag.Lookup("test.run").Value.String() == "" && min(parked, overflowed, dead, ahead, lost, unspilled, failed, spans, cramped) == 0 {
		t.Errorf("steps with parking %d, overflow %d, dead letters %d, lanes ahead %d; offsets lost %d; extents read %d, failed %d; "+
			"spans to read %d; a full sync stream beside an overflow %d: each must occur",
			parked, overflowed, dead, ahead, lost, unspilled, failed, spans, cramped)
	}
}

// state sums up what a commit must not lag behind.
func (m *model) state() int64 {
	snapshot := m.Snapshot(m.now)
	sum := m.Frontier + snapshot.Offset()
	for o := range m.OpenTasks {
		sum += (o.Offset + 1) * (1 + int64(o.State) + 8*int64(o.Attempts))
	}
	return sum
}

// auditReads checks that the reader would hear of a read that work waits for.
func (m *model) auditReads() {
	if m.reading || m.WantsRead() {
		return
	}
	for _, s := range m.Streams {
		stalled := s.Rest.Len() == 0 && s.Rest.Parked() && !s.Rest.Spilled() && s.WantsLanes()
		for n := range s.Window.All() {
			again, _ := n.Turn()
			stalled = stalled || n.Stalled() && !n.Waiting.Spilled() ||
				again != nil && !again.Record.Loaded() && again.Extent == nil && again.Offset < m.Frontier
		}
		if stalled {
			m.Fatalf("nobody is asked to read for stream %d", s.Index)
		}
	}
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newModel(t *testing.T, seed uint64) *model {
	r := rand.New(rand.NewPCG(seed, 0))
	streams := make([]ledger.Policy, 1+r.IntN(3))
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
	m.deleting, m.deleted = r.IntN(2) == 0, map[int64]bool{}
	if m.spill = oneOf[int64](r, 0, 64<<10, 256<<10, 1<<30); r.IntN(2) == 0 {
		m.fails = func() bool { return r.IntN(15) == 0 }
	}
	m.seeking = r.IntN(3) == 0
	m.batching, m.version, m.synced = r.IntN(2) == 0, oneOf(r, 2, 2, 2, 1), true
	for i := range streams[:oneOf(r, 0, len(streams))] {
		streams[i].Selects = uint32(1 + i)
	}
	for i := range streams {
		streams[i].Order = oneOf[uint32](r, 0, 0, 7)
		streams[i].Sync = m.metadataLimit >= 300 && r.IntN(4) == 0
		if streams[i].Sync && m.metadataLimit == 300 {
			m.metadataLimit = 600
		}
	}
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
		streams := uint64(len(m.cfg.Streams))
		if kept := m.cfg.Streams[0].Selects != 0; kept && hash>>8%streams == 0 {
			return 0
		} else if kept {
			return 1 + int((hash>>16+salt)%(streams-1))
		}
		return int((hash>>8 + salt) % streams)
	}
	clear(m.byKey)
	for _, r := range m.records {
		m.byKey[m.laneOf(r)] = append(m.byKey[m.laneOf(r)], r.Offset)
	}
}

// laneOf names a record's stream and lane. It ends in "-" for the lane without order.
func (m *model) laneOf(r batch.Record) string {
	match := m.match(r)
	return fmt.Sprint(match.Stream, "/", keyName(match.Lane()))
}

// isSync reports whether an offset is of a sync stream that must be exact.
func (m *model) isSync(offset int64) bool {
	at, found := slices.BinarySearchFunc(m.records, offset, byOffset)
	if !found || !m.synced {
		return false
	}
	stream := m.route(m.records[at].Key)
	return stream >= 0 && m.cfg.Streams[stream].Sync
}

func byOffset(r batch.Record, offset int64) int { return cmp.Compare(r.Offset, offset) }

func (m *model) step() {
	r := m.rand
	if m.deleting && r.IntN(50) == 0 {
		oneOf(r, m.retain, m.compact, m.cutBack, m.ackCutLease)()
		return
	}
	if m.spill > 0 && r.IntN(4) == 0 {
		m.stepDisk()
		return
	}
	switch n := r.IntN(1000); {
	case n < 100:
		for range 1 + r.IntN(25) {
			key := oneOf(r, "k0", "-", fmt.Sprint("k", r.IntN(m.keys)), fmt.Sprint("k", r.IntN(m.keys)), fmt.Sprint("k", r.IntN(m.keys)))
			m.end += int64(r.IntN(12) / 10) // a marker, or a gap
			if r.IntN(60) == 0 {
				m.end += 1 << 12 // long enough for reads to jump
			}
			m.produce(key+oneOf(r, "", "/k0", fmt.Sprint("/k", r.IntN(m.keys))), oneOf(r, 0, 20, 200, 200, 2000))
			record := m.log[len(m.log)-1]
			m.records, m.byKey[m.laneOf(record)] = append(m.records, record), append(m.byKey[m.laneOf(record)], record.Offset)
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
		m.writeDead(r.IntN(4) > 0)
	case n < 946:
		m.buffer.Shed()
	case n < 952 && m.skipping:
		m.skipKey()
	case n < 960:
		m.tryEnded()
	case n < 961:
		m.version = 3 - m.version // an older member joins, or the last one leaves
	case n < 985:
		m.save()
	case n < 993:
		m.save()
		m.crash()
	case n < 995:
		if r.IntN(2) == 0 {
			m.cfg.Patterns++
			for i := range m.cfg.Streams[1:] { // the first keeps its keys, and may be known by that
				m.cfg.Streams[1+i].Selects *= 11
			}
		} else {
			m.cfg.Streams[0].Order ^= 7
		}
		m.reroute(uint64(m.cfg.Patterns - 1))
		m.saved, m.exact, m.synced, m.leases = map[int64]bool{}, false, false, nil // stream tails now cover every key
		m.crash()
	default:
		m.crash()
	}
}

// stepDisk begins or ends one batch of the disk's jobs, or gives up on the disk.
func (m *model) stepDisk() {
	switch {
	case m.fails != nil && m.rand.IntN(30) == 0:
		m.buffer.AbandonSpill(m.rand.IntN(2) == 0)
		m.buffer.SetSpillLimit(oneOf(m.rand, 0, m.spill, m.spill))
	case m.batch != nil:
		m.finishJobs()
	default:
		m.takeJobs()
	}
}

// retain is retention. Half of the time it stays behind the commit, where it must do no harm.
func (m *model) retain() {
	limit := oneOf(m.rand, min(m.offset, m.end), m.end)
	if limit > m.start {
		m.noteDeleted(m.expire(m.start + 1 + m.rand.Int64N(limit-m.start)))
	}
}

// compact removes some of the records that a later one of their key follows.
func (m *model) compact() {
	m.noteDeleted(m.remove(func(r batch.Record) bool {
		return r.Key != nil && r.Offset < slices.Max(m.byKey[m.laneOf(r)]) && m.rand.IntN(4) == 0
	}))
}

func (m *model) noteDeleted(records []batch.Record) {
	for _, r := range records {
		if m.route(r.Key) >= 0 {
			m.deleted[r.Offset] = true
			m.miscount = m.miscount || r.Offset >= m.offset
		}
	}
}

// cutBack truncates the log. Other records will take the offsets, so the model forgets them.
func (m *model) cutBack() {
	m.endRead()
	m.checkLosses()
	from := m.end - m.rand.Int64N(min(m.end-m.start, oneOf[int64](m.rand, 30, 300, m.end))+1)
	cut := func(offset int64) bool { return offset >= from }
	var unfinished int64
	for key, offsets := range m.byKey {
		for _, offset := range offsets {
			if cut(offset) && !m.saved[offset] && !m.acked[offset] {
				unfinished++
			}
		}
		m.byKey[key] = slices.DeleteFunc(offsets, cut)
	}
	m.records = slices.DeleteFunc(m.records, func(r batch.Record) bool { return cut(r.Offset) })
	m.ended = nil
	m.truncate(from)
	if m.exact && !m.miscount && m.cutTasks > unfinished {
		m.Fatalf("the cut at %d took %d unfinished records, and the ledger says %d", from, unfinished, m.cutTasks)
	}
	m.miscount = true
	for _, flags := range []map[int64]bool{m.finished, m.saved, m.delivered, m.acked, m.deleted} {
		forgetFrom(flags, from)
	}
	forgetFrom(m.notBefore, from)
	maps.DeleteFunc(m.latest, func(_ string, offset int64) bool { return cut(offset) })
	m.pending, m.writing = slices.DeleteFunc(m.pending, cut), slices.DeleteFunc(m.writing, cut)
	m.leases = slices.DeleteFunc(m.leases, func(l lease) bool {
		if cut(l.Offset) {
			m.cutLeases = append(m.cutLeases, l.ID)
		}
		return cut(l.Offset)
	})
}

func forgetFrom[V any](byOffset map[int64]V, from int64) {
	maps.DeleteFunc(byOffset, func(offset int64, _ V) bool { return offset >= from })
}

// ackCutLease acks the tasks whose records were cut off. The model finishes
// nothing, so the records that took their offsets must still come.
func (m *model) ackCutLease() {
	for _, id := range m.cutLeases {
		m.say(work.Ack, id)
	}
}

// checkLosses holds the reported losses against what Kafka has deleted. Those of
// a cut are checked where it is made.
func (m *model) checkLosses() {
	m.reported, m.cutTasks = m.reported+m.cutTasks, 0
	lost := m.losses()
	m.reported += lost.Offsets
	if lost.Unmatched > 0 {
		m.Fatalf("%d tasks are said to match no longer, though the same keys match", lost.Unmatched)
	}
	if lost.Offsets == 0 {
		return
	}
	// Below the log's start any offset may count, since the ledger may not have seen its key.
	most := max(m.start-min(m.offset, m.cut), 0)
	for offset := range m.deleted {
		if offset >= m.start && !m.saved[offset] && !m.acked[offset] {
			most++
		}
	}
	if !m.exact { // a coarse checkpoint lists leases past its frontier, where a cut shows only when they are read
		most += int64(len(m.cutLeases))
	}
	if lost.Offsets > most {
		m.Fatalf("%d offsets are reported lost, and Kafka has deleted %d that may be unfinished", lost.Offsets, most)
	}
}

// stepPass does one small part of a catch-up read, so that all else can come between.
func (m *model) stepPass() {
	if !m.reading {
		if m.WantsRead() {
			var read buffer.Read
			read, m.reading = m.BeginRead()
			m.passAt, m.passAll, m.passOver = read.From, read.Unmatched, false
		}
		return
	}
	if m.passOver || m.outOfRange(m.passAt) {
		m.endRead()
		return
	}
	c := m.chunk(m.passAt, 1+m.rand.IntN(80), m.passAll)
	m.passAt, m.passOver = c.Next, !m.refill(c) || m.rand.IntN(3) == 0
	if m.passOver && m.rand.IntN(2) == 0 {
		m.endRead()
	}
}

func (m *model) endRead() {
	m.EndRead()
	m.reading = false
}

func (m *model) pull() {
	p := pull{stream: m.rand.IntN(len(m.Streams))}
	if m.rand.IntN(10) == 0 || m.seeking && m.rand.IntN(3) == 0 {
		p.Key = fmt.Append(nil, "k", m.rand.IntN(oneOf(m.rand, 2, m.keys)))
	}
	p.ByOrder = m.rand.IntN(2) == 0
	if m.batching {
		p.PerKey = oneOf(m.rand, 1, 4, 40)
	}
	if m.rand.IntN(20) == 0 {
		p.Gate = func(*ledger.Lane, block.Task, bool, time.Time) (time.Time, bool) {
			return m.now.Add(time.Second), m.rand.IntN(2) == 0
		}
	}
	s := m.Streams[p.stream]
	if g, ok := m.takeBy(&p); ok {
		m.checkRun(&p, g)
	} else if p.Key != nil && m.seeking && (s.Order != 0 && p.ByOrder || s.Order == 0 && m.route(p.Key) == p.stream) && m.buffer.MaySeek() {
		s.Seek(p.Key)
		m.effects()
	}
}

// checkRun checks each task of a run, and in a sync stream commits its leases.
func (m *model) checkRun(p *pull, first grant) {
	run := append([]grant{first}, p.rest...)
	for i, g := range run {
		if len(run) > max(p.PerKey, 1) || i > 0 && (g.Hash != first.Hash || g.Offset < run[i-1].Offset) || len(run) > 1 && g.Attempt > 1 {
			m.Fatalf("a run of %d for a pull of %d has offset %d, attempt %d, at place %d", len(run), p.PerKey, g.Offset, g.Attempt, i)
		}
		m.check(p, g, run[:i], len(run) == 1)
	}
	if !m.Streams[p.stream].Sync {
		return
	}
	m.save()
	for _, g := range run {
		if !m.Confirm(m.now, idOf(g)) {
			m.Fatalf("the lease of offset %d is over at once", g.Offset)
		}
	}
	m.effects()
}

// check holds a delivery against the promises. before is the earlier tasks of its run.
func (m *model) check(p *pull, g grant, before []grant, alone bool) {
	key, match, run := m.laneOf(g.Record), m.match(g.Record), g.Nonce
	if len(before) > 0 {
		run = before[0].Nonce
	}
	named := map[bool][]byte{false: g.Key, true: match.Lane()}[p.ByOrder]
	exact := m.exact || m.isSync(g.Offset)
	at, found := slices.BinarySearch(m.byKey[key], g.Offset)
	switch {
	case !found, match.Stream != p.stream, p.Key != nil && !bytes.Equal(named, p.Key), !bytes.Equal(g.OrderKey, match.OrderKey):
		m.Fatalf("a pull of stream %d, key %q got offset %d of lane %q", p.stream, p.Key, g.Offset, key)
	case m.saved[g.Offset], m.acked[g.Offset], slices.Contains(m.pending, g.Offset) && exact:
		m.Fatalf("offset %d was finished and came again", g.Offset)
	case !m.deleted[g.Offset] && !m.hasRecord(g.Record):
		m.Fatalf("offset %d came with other bytes than the log has", g.Offset)
	case m.now.Before(m.notBefore[g.Offset]):
		m.Fatalf("offset %d came before its backoff was over", g.Offset)
	}
	limit := m.cfg.Streams[p.stream].Concurrency
	if match.Lane() == nil {
		limit = 0
	}
	if limit == 1 && !m.delivered[g.Offset] {
		for _, earlier := range m.byKey[key][:at] {
			if !m.finished[earlier] && !m.deleted[earlier] && !slices.ContainsFunc(before, func(g grant) bool { return g.Offset == earlier }) {
				m.Fatalf("key %s: offset %d came before %d was finished", key, g.Offset, earlier)
			}
		}
	}
	if limit == 1 && exact && g.Offset < m.latest[key] {
		m.Fatalf("key %s: offset %d came after %d", key, g.Offset, m.latest[key])
	}
	if len(before) == 0 {
		m.latest[key] = max(m.latest[key], g.Offset)
	}
	running := map[uint64]bool{}
	for _, l := range m.leases {
		if m.live(&l) && l.key == key && l.run != run {
			if running[l.run] = true; l.Offset == g.Offset || len(running) == limit {
				m.Fatalf("key %s: offset %d came while %d runs", key, g.Offset, l.Offset)
			}
		}
	}
	m.delivered[g.Offset] = true
	m.history = append(m.history, idOf(g))
	m.leases = append(m.leases, lease{ID: idOf(g), key: key, run: run, alone: alone, until: m.now.Add(g.Lease), sure: true})
}

// tryEnded sends the id of a lease that is over while another worker has its task.
func (m *model) tryEnded() {
	for _, old := range m.ended {
		if m.exact && m.marked && slices.ContainsFunc(m.leases, func(l lease) bool {
			return l.Offset == old.Offset && l.sure && m.now.Before(l.until) && l.Nonce != old.Nonce
		}) && m.say(oneOf(m.rand, work.Ack, work.Release, work.Extend), old.ID) == work.Applied {
			m.Fatalf("an old id of offset %d counts against its next lease", old.Offset)
		}
	}
}

func (m *model) hasRecord(r batch.Record) bool {
	at, found := slices.BinarySearchFunc(m.log, r.Offset, byOffset)
	return found && reflect.DeepEqual(m.log[at], r)
}

// live reports whether a worker may rely on a lease now. A next owner knows a run's
// tasks by their records, so not those that Kafka has deleted.
func (m *model) live(l *lease) bool {
	return l.sure && m.now.Before(l.until) && (l.alone || !l.inherited || !m.deleted[l.Offset])
}

func (m *model) settle(verb work.Verb) {
	if len(m.leases) == 0 {
		return
	}
	i := m.rand.IntN(len(m.leases))
	l := &m.leases[i]
	live := m.live(l)
	reading := slices.ContainsFunc(m.Streams, func(s *ledger.Stream) bool { return s.Lane(l.KeyHash) != nil && s.Lane(l.KeyHash).Resuming() })
	verdict := m.say(verb, l.ID)
	if verdict == work.Applied {
		if !m.deleted[l.Offset] && l.alone { // else the ledger takes it for finished, whatever is before it
			m.latest[l.key] = max(m.latest[l.key], l.Offset)
		}
		if delete(m.notBefore, l.Offset); live && verb == work.Nack {
			m.notBefore[l.Offset] = m.now.Add(usual.Backoff)
		}
	}
	switch {
	case verdict != work.Applied && live && (verdict != work.Later || !reading || verb == work.Extend):
		m.Fatalf("verb %d on the live lease of offset %d: verdict %d", verb, l.Offset, verdict)
	case verdict == work.Later:
		return
	case verdict == work.Applied && verb == work.Extend:
		l.until, l.sure = m.now.Add(usual.Lease), l.sure || l.alone
		return
	case verdict == work.Applied && verb == work.Ack:
		m.finish(l.Offset)
	}
	id, ended := l.ID, *l
	m.leases = slices.Delete(m.leases, i, i+1)
	if verdict == work.Applied && verb != work.Ack {
		m.takeBack(ended, live)
	}
	// After a crash, the first to claim an attempt has it, even one whose lease had lapsed.
	for i := range m.leases {
		if other := &m.leases[i]; verdict == work.Applied && !live && other.Offset == id.Offset && other.covered {
			other.sure = false
		}
	}
}

// takeBack follows a nack or a release, which ends the later leases of its run too.
func (m *model) takeBack(ended lease, live bool) {
	m.leases = slices.DeleteFunc(m.leases, func(l lease) bool {
		later := l.run == ended.run && l.Offset > ended.Offset
		if later && live && l.sure && m.Task(l.Offset) != nil && m.say(work.Ack, l.ID) != work.Lost {
			m.Fatalf("offset %d was taken back with %d, and its id still counts", l.Offset, ended.Offset)
		}
		return later
	})
	if ended.covered {
		m.ended = append(m.ended, ended)
	}
}

func (m *model) finish(offset int64) {
	m.finished[offset], m.acked[offset] = true, true
	if !m.saved[offset] { // else an earlier owner finished it, and this one cannot count it
		m.pending = append(m.pending, offset)
	}
}

func (m *model) writeDead(ok bool) {
	for _, offset := range m.writing {
		if m.Written(offset, ok); ok {
			m.finish(offset)
		}
	}
	m.writing = nil
	m.effects()
	m.buffer.SetWriterStuck(!ok)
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
	sel := &unfinished.Selection{Key: []byte(key), ByOrder: true, Dead: m.cfg.DeadLetters && m.rand.IntN(2) == 0}
	var skipped []int64
	for stream := range m.Streams {
		for _, offset := range m.byKey[fmt.Sprint(stream, "/", key)] {
			if offset < m.Frontier || m.Task(offset) != nil {
				skipped = append(skipped, offset)
			}
		}
	}
	if _, err := m.requests.Skip(sel, 0); errors.Is(err, work.ErrUnavailable) {
		return
	} else if err != nil {
		m.Fatal(err)
	}
	for _, offset := range skipped {
		m.finished[offset] = true
	}
	m.leases = slices.DeleteFunc(m.leases, func(l lease) bool { return strings.HasSuffix(l.key, "/"+key) })
}

// save commits, and checks that the commit covers every unfinished task.
func (m *model) save() {
	exact, replay := m.commit()
	c, err := checkpoint.Decode(m.offset, m.metadata)
	if err != nil {
		c = checkpoint.Checkpoint{Frontier: m.offset}
	}
	m.synced = m.synced && m.version == 2
	m.marked = m.version == 2 && !slices.ContainsFunc(c.Entries, func(e checkpoint.Entry) bool { return e.Attempts > 0 && e.Mark == 0 })
	var repeats, backlog int64
	for _, r := range m.log {
		match := m.match(r)
		if match.Stream < 0 {
			continue
		}
		covered := covers(&c, match)
		if covered && m.isSync(r.Offset) && (m.saved[r.Offset] || slices.Contains(m.pending, r.Offset)) {
			m.Fatalf("the commit undoes offset %d of a sync stream", r.Offset)
		}
		if !covered && !m.finished[r.Offset] {
			m.Fatalf("the commit at %d leaves out the unfinished offset %d", m.offset, r.Offset)
		}
		if r.Offset < m.Frontier && !m.saved[r.Offset] && !m.acked[r.Offset] {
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
	for _, s := range m.Streams {
		counted += s.Backlog()
	}
	if m.exact && !m.skipping && !m.seeking && !m.miscount && counted != backlog {
		m.Fatalf("the backlog is %d, and the ledger says %d", backlog, counted)
	}
	// A ledger that began from a coarse checkpoint is no longer held to exactness.
	m.exact = m.exact && exact
	for _, offset := range m.pending {
		m.saved[offset] = true
	}
	maps.DeleteFunc(m.saved, func(offset int64, _ bool) bool { return !m.exact && !m.isSync(offset) })
	m.pending = nil
	for i := range m.leases {
		l := &m.leases[i]
		live, sync := l.sure && m.now.Before(l.until), m.isSync(l.Offset)
		l.covered = live && (l.alone || m.exact && m.marked || sync) && slices.ContainsFunc(c.Entries, func(e checkpoint.Entry) bool {
			return e.State == checkpoint.Leased && (e.Offset == l.Offset || e.Hash == l.KeyHash && e.Offset < l.Offset && l.Offset <= e.Through)
		})
		if live && sync && !l.covered && !m.deleted[l.Offset] {
			m.Fatalf("the commit leaves out the lease of offset %d in a sync stream", l.Offset)
		}
	}
}

// covers is what a checkpoint means. Without a fingerprint, its tails hold for every stream.
func covers(c *checkpoint.Checkpoint, m *batch.Match) bool {
	applies := func(index int) bool { return index == m.Stream || c.Patterns == 0 }
	hash, ahead := checkpoint.Hash(m.Lane()), false
	for _, e := range c.Entries {
		own := e.Hash == hash && applies(e.Stream)
		if e.State != checkpoint.Tail && e.Through == 0 && e.Offset == m.Offset ||
			own && e.Offset <= m.Offset && (e.State == checkpoint.Tail || m.Offset <= e.Through) {
			return true
		}
		ahead = ahead || own && e.Ahead && c.Patterns != 0
	}
	for index := range c.Streams {
		if applies(index) && m.Offset >= c.From(index) && !ahead {
			return true
		}
	}
	return m.Offset >= c.Frontier
}

func (m *model) crash() {
	m.restart()
	m.pending, m.writing, m.reading = nil, nil, false
	m.acked, m.latest, m.notBefore = map[int64]bool{}, map[string]int64{}, map[int64]time.Time{}
	c, _ := checkpoint.Decode(m.offset, m.metadata) // empty if there is none
	for _, e := range c.Entries {
		if e.Offset < m.cut && e.State == checkpoint.Retrying {
			if m.notBefore[e.Offset] = m.now.Add(e.Left); c.Version == 1 {
				m.notBefore[e.Offset] = time.Unix(e.RetryAt, 0)
			}
		}
	}
	for i := range m.leases {
		l := &m.leases[i]
		l.sure, l.inherited = l.covered, true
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
	m.endRead()
	m.leases = nil
	for round := 0; m.Frontier < m.end || !m.Idle(); round++ {
		if round > 2*(len(m.log)+len(m.deleted))+100 {
			m.Fatalf("the ledger is stuck at %+v", m.Snapshot(m.now))
		}
		m.wait(2 * time.Minute)
		m.pump()
		m.checkLosses()
		m.writeDead(true)
		for stream := range m.Streams {
			p := pull{stream: stream}
			for g, ok := m.takeBy(&p); ok; g, ok = m.takeBy(&p) {
				m.check(&p, g, nil, true)
				m.settle(work.Ack)
			}
		}
	}
	m.audit()
	if m.runDisk(); len(m.stored) > 0 || m.buffer.Spilled() != 0 {
		m.Fatalf("at the end the disk has %d extents, and the buffer counts %d bytes there", len(m.stored), m.buffer.Spilled())
	}
	for _, r := range m.log {
		if m.route(r.Key) >= 0 && !m.finished[r.Offset] {
			m.Fatalf("offset %d was lost", r.Offset)
		}
	}
	m.checkLosses()
	if m.commit(); m.offset != m.end || m.buffer.Used() != 0 {
		m.Fatalf("at the end the commit is %d of %d, and the buffer holds %d", m.offset, m.end, m.buffer.Used())
	}
}
