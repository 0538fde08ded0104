package ledger

import (
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/block"
)

// These verbs move records out of memory and back. They change nothing about
// what is unfinished. Package buffer decides when to use them.

// Park leaves the lane's waiting tasks from an offset on in Kafka.
func (n *Lane) Park(from int64) {
	n.Waiting.Park(from, func(block.Task) {})
	n.update()
	n.Stream.widen()
}

// Load brings the lane's first parked task back.
func (n *Lane) Load(r *batch.Record) {
	n.name(r.Key)
	n.Waiting.Load(r, n.Hash)
	n.claimed = false
	n.arrived()
	n.Stream.widen()
}

// Pass notes that a read found no parked task of the lane below an offset.
func (n *Lane) Pass(offset int64) {
	n.Waiting.Pass(offset)
	n.update()
	n.Stream.widen()
}

// Park leaves the stream's rest from an offset on in Kafka.
func (s *Stream) Park(from int64) { s.Rest.Park(from, s.leftRest) }

func (s *Stream) leftRest(t block.Task) {
	n := s.Lane(t.Hash())
	n.Later--
	n.update()
}

// Load brings the first parked task of the stream's rest back.
func (s *Stream) Load(m *batch.Match, hash uint64) {
	s.Rest.Load(&m.Record, hash)
	s.joinedRest(m, hash)
	s.Ledger.unsave()
}

// Pass notes that a read found no parked task of the stream's rest below an offset.
func (s *Stream) Pass(offset int64) {
	s.Rest.Pass(offset)
	s.Ledger.unsave()
}

// Unload leaves an open task's record in Kafka.
func (o *Task) Unload() {
	o.Record.Release()
	o.Lane.Unloaded++
	o.offerToWriter()
	o.Lane.update()
	o.Lane.Stream.widen()
}

// Found tells an open task that is not loaded about its record, and with load
// brings that back. It moves the task to the stream that the patterns now give it.
func (o *Task) Found(m *batch.Match, load bool) {
	l := o.Lane.Stream.Ledger
	if m.Stream < 0 {
		o.unmatched = true
		o.Missed()
		return
	}
	if from, state := o.Lane, o.State; from.Stream.Index != m.Stream {
		o.remove()
		from.update()
		l.Streams[m.Stream].laneOf(from.Hash).link(o).setState(state)
	}
	n := o.Lane
	o.markRead()
	n.name(m.Key)
	if o.Timestamp = m.Timestamp; load {
		o.Record = n.Stream.Waiting.Keep(&m.Record, n.Hash)
		n.Unloaded--
		o.offerToWriter()
	}
	n.update()
	l.widen()
}

// Unmatched counts a parked task of the lane that the patterns no longer take.
func (n *Lane) Unmatched(offset int64) {
	n.Stream.Ledger.effects.Losses.Unmatched++
	n.Pass(offset + 1)
}
