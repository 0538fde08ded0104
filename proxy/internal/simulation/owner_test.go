package simulation

import (
	"slices"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/block"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/test/fault"
)

// This file copies, for one partition a call, when packages dispatch and commit let a
// call wait for a commit. Those two need goroutines; the fault test covers them.

// waiter is a call that waits for a version of a checkpoint.
type waiter struct {
	part     *partition
	version  uint64
	deadline fault.Time
	then     func(committed bool)
}

func (p *process) await(part *partition, version uint64, within time.Duration, then func(bool)) {
	if part.saved >= version {
		then(true)
		return
	}
	p.waiting, p.commitWanted = append(p.waiting, &waiter{part, version, p.now + within, then}), true
}

// review ends the waits that are over.
func (p *process) review() {
	p.waiting = slices.DeleteFunc(p.waiting, func(w *waiter) bool {
		committed := w.part.saved >= w.version
		over := committed || w.part.closed || p.now >= w.deadline
		if over {
			w.then(committed)
		}
		return over
	})
}

// serving returns the partition if the process may lease and settle on it.
func (p *process) serving(l *log) *partition {
	if i := slices.IndexFunc(p.open, func(part *partition) bool { return part.log == l }); i >= 0 && !p.open[i].frozen && p.fresh() {
		return p.open[i]
	}
	return nil
}

// grant has its own copy of what is in the buffer.
type grant struct {
	id               work.ID
	key, value, lane string
	lease            time.Duration
}

func (p *process) lease(l *log, stream, most int, pull ledger.Pull, reply func([]grant)) {
	part := p.serving(l)
	if part == nil || p.streams[stream].Sync && part.uncommitted {
		reply(nil)
		return
	}
	share, now := part.Ledger.Streams[stream], p.clock()
	if book := p.core.Book; pull.Key != nil && !book.Indexed {
		var open []*ledger.Ledger
		for _, each := range p.open {
			open = append(open, each.Ledger)
		}
		book.IndexKeys(open)
	}
	pull.Gate = func(n *ledger.Lane, _ block.Task, _ bool, now time.Time) (time.Time, bool) {
		return p.core.Gate(n, now)
	}
	pull.MaySeek = pull.Key != nil && p.core.MaySeek()
	var grants []grant
	for len(grants) < most {
		g, ok := share.TakeNext(now, &pull)
		if !ok {
			if g, ok = share.Take(now, &pull); !ok {
				break
			}
		}
		r := g.Record()
		id := work.ID{Partition: l.index, Offset: r.Offset, KeyHash: g.Hash(), Attempt: g.Attempt, Nonce: g.Nonce}
		grants = append(grants, grant{id, string(r.Key), string(r.Value), string(l.records[r.Offset].Lane()), g.Lease})
	}
	if share.LanesAhead() > 0 {
		p.counts[wentAhead]++
	}
	if share.Cramped() {
		p.counts[waitedForRoom]++
	}
	if grants == nil {
		p.foundNothing = p.now
		if p.core.FoundNothing(); pull.MaySeek && (pull.ByOrder || share.Order == 0) {
			share.Seek(pull.Key)
		}
	}
	if p.collect(part); grants == nil || !share.Sync {
		reply(grants)
		return
	}
	p.await(part, part.version, ledger.ConfirmWithin, func(committed bool) {
		part.uncommitted, committed = part.uncommitted || !committed, committed && p.fresh()
		reply(slices.DeleteFunc(grants, func(g grant) bool {
			switch {
			case part.frozen:
				return !committed
			case committed:
				return !part.Ledger.Confirm(p.clock(), g.id)
			}
			part.Ledger.Settle(p.clock(), g.id, &work.Settle{Verb: work.Release})
			return true
		}))
	})
}

// settle also tells lengthened of each id whose lease now outlasts what Kafka has.
func (p *process) settle(l *log, call work.Settle, lengthened func(work.ID), reply func([]work.Verdict)) {
	verdicts := slices.Repeat([]work.Verdict{work.Later}, len(call.IDs))
	part := p.serving(l)
	if part == nil {
		reply(verdicts)
		return
	}
	var version uint64
	longer := false
	for i, id := range call.IDs {
		inSync := part.Ledger.InSync(id)
		verdicts[i] = part.Ledger.Settle(p.clock(), id, &call).Verdict
		if longer = p.collect(part).Lengthened || longer; verdicts[i] != work.Applied {
			continue
		}
		switch {
		case call.Verb == work.Ack && (call.Sync || inSync):
			version = part.version
		case call.Verb == work.Extend && inSync:
			version = part.lengthened
		case call.Verb == work.Extend && longer:
			lengthened(id)
		}
	}
	if *trace {
		p.say("%s: %v of %v: %v", p.name, call.Verb, offsets(call.IDs), verdicts)
	}
	p.await(part, version, 5*s, func(committed bool) {
		for i := range verdicts {
			if !committed && verdicts[i] == work.Applied {
				verdicts[i] = work.Later
			}
		}
		reply(verdicts)
	})
}

type snapshot struct {
	checkpoint.Checkpoint
	part     *partition
	version  uint64
	metadata string
	exact    bool
}

// commit sends what has changed, if that is wanted and no commit is under way.
func (p *process) commit() {
	if p.committing || !p.commitWanted {
		return
	}
	p.commitWanted = false
	var snapshots []snapshot
	for _, part := range p.open {
		if part.saved < part.version {
			whole := part.Ledger.Snapshot(p.clock())
			fitted, metadata := whole.Fit(p.room)
			exact := metadata != "" && slices.Equal(fitted.Entries, whole.Entries) && slices.Equal(fitted.Streams, whole.Streams)
			snapshots = append(snapshots, snapshot{fitted, part, part.version, metadata, exact})
		}
	}
	if snapshots == nil {
		return
	}
	p.committing = true
	place := p.place
	p.after(p.latency(), func() {
		lands := !p.loses(p.brokerTrouble) && !p.expelled(place)
		for i := range snapshots {
			if c := &snapshots[i]; lands {
				if c.Offset() > c.part.log.offset {
					p.moved = p.now
				}
				c.part.log.offset, c.part.log.metadata, c.part.log.exact = c.Offset(), c.metadata, c.exact
				if *trace {
					p.say("%s commits %d: %+v", p.name, c.part.log.index, c.Checkpoint)
				}
			}
		}
		if lands && !p.loses(p.brokerTrouble) {
			p.later(p.latency(), func() { p.committed(snapshots, true) })
			return
		}
		if lands {
			p.counts[lostCommitReply]++
		}
		p.later(500*ms, func() { p.committed(snapshots, false) })
	})
}

func (p *process) committed(snapshots []snapshot, ok bool) {
	p.committing, p.commitWanted = false, p.commitWanted || !ok
	if format := &p.core.Book.Format; ok && format.Room == 0 {
		format.Room = p.room
		for _, part := range p.open {
			part.Ledger.Recheck()
		}
	}
	for i := range snapshots {
		c, part := &snapshots[i], snapshots[i].part
		if ok {
			part.saved = c.version
		}
		if ok && !part.closed {
			part.Ledger.Committed(&c.Checkpoint)
			part.uncommitted, part.aging = false, !part.frozen && slices.ContainsFunc(c.Entries, func(e checkpoint.Entry) bool { return e.Left > 0 })
		}
		switch {
		case !part.frozen || part.closed:
		case part.saved >= part.version:
			p.close(part)
		case !ok && p.now > part.frozenAt+session:
			p.history.Drops = append(p.history.Drops, fault.Drop{Member: p.name, At: p.now, Partitions: []int32{part.log.index}})
			p.close(part)
		default:
			p.commitWanted = true
		}
	}
	p.review()
}

func offsets(ids []work.ID) (places []fault.Place) {
	for _, id := range ids {
		places = append(places, fault.Place{Partition: id.Partition, Offset: id.Offset})
	}
	return places
}
