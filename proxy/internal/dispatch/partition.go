package dispatch

import (
	"log/slog"
	"math"
	"slices"

	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/feed"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
)

// slot is a Source as a task id names it, less the topic's id.
type slot int32

func slotOf(redriven bool, index int32) slot {
	if redriven {
		return slot(^index)
	}
	return slot(index)
}

// Partition is one owned partition. Once it is closed, its methods do nothing.
type Partition struct {
	feed.Source
	Log *slog.Logger
	d   *Dispatcher

	// The rest is guarded by d.mu.
	ledger *ledger.Ledger // nil once closed
	frozen bool           // being handed over: nothing more is leased, settled or read
	fences int            // how often the reads under way were made void
	thirst chan<- struct{}

	end       int64 // the last stable offset, as last seen
	stop      int64 // exclusive: a replay scans no further
	stopStamp int64 // nor past a matching record of this timestamp or later
	stopped   string

	committed int64  // the offset that Kafka has, or -1
	saved     uint64 // one more than the ledger's version that Kafka has; 0 for none
	replay    int64
}

// Open starts to serve a partition from its checkpoint. committed is the offset
// that Kafka has for it, or -1.
func (d *Dispatcher) Open(src feed.Source, c *checkpoint.Checkpoint, committed int64) *Partition {
	now := d.lock()
	defer d.unlock(now)
	p := &Partition{
		Source: src, Log: d.cfg.Log.With("topic", src.Topic, "partition", src.Index), d: d,
		ledger: d.buffer.Restore(now, c), committed: committed, stop: math.MaxInt64, stopStamp: math.MaxInt64,
	}
	d.partitions = append(d.partitions, p)
	d.bySlot[slotOf(src.Redriven, src.Index)] = p
	wake.Signal(d.commitNow)
	return p
}

// Freeze stops all change but the end of dead-letter writes, ahead of a last commit.
func (p *Partition) Freeze() {
	now := p.d.lock()
	defer p.d.unlock(now)
	p.frozen = true
}

// Close forgets the partition.
func (p *Partition) Close() {
	d := p.d
	now := d.lock()
	defer d.unlock(now)
	if p.ledger == nil {
		return
	}
	p.ledger.Close()
	p.ledger, p.frozen = nil, true
	d.partitions = slices.DeleteFunc(d.partitions, func(each *Partition) bool { return each == p })
	delete(d.bySlot, slotOf(p.Redriven, p.Index))
	d.announceCommit()
	d.pause.end(now)
}

// announce passes on what the ledger wants done.
func (p *Partition) announce() {
	if p.frozen {
		return
	}
	if p.ledger.Thirsty() {
		wake.Signal(p.thirst)
	}
	if p.ledger.HasDead() {
		wake.Signal(p.d.dead)
	}
	p.d.tickBy(p.ledger.Due())
	if losses := p.ledger.TakeLosses(); losses != (ledger.Losses{}) {
		p.lose(losses)
	}
}

func (p *Partition) lose(losses ledger.Losses) {
	p.d.losses.Offsets += losses.Offsets
	p.d.losses.Unmatched += losses.Unmatched
	if losses.Offsets > 0 {
		p.Log.Error("offsets lost: Kafka deleted records before they were finished; going on with what is left. "+
			"Keep records longer than the backlog lasts", "offsets", losses.Offsets)
	}
	if losses.Unmatched > 0 {
		p.Log.Warn("dropped unfinished tasks that the patterns no longer match", "tasks", losses.Unmatched)
	}
}

// StopAt ends the scan before an offset, and before the first matching record
// stamped at or after a time in Unix milliseconds.
func (p *Partition) StopAt(offset, timestamp int64) {
	now := p.d.lock()
	defer p.d.unlock(now)
	p.stop, p.stopStamp = min(p.stop, offset), timestamp
}

// Done reports whether the scan has reached its stop and every task is finished.
func (p *Partition) Done() bool {
	p.d.mu.Lock()
	defer p.d.mu.Unlock()
	if p.frozen {
		return false
	}
	frontier, _ := p.ledger.Frontier()
	return frontier >= p.stop && p.ledger.Idle()
}
