package ledger

import (
	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/proxy/internal/block"
)

// These verbs move records out of memory and back. They change nothing about
// what is unfinished. Package buffer decides when to use them.

// Move lets f move the lane's tasks in and out of memory, and files the lane anew.
// f must show each task that it loads to loaded, and each that it drops from the loaded ones to dropped.
func (n *Lane) Move(f func(list *block.List, loaded, dropped func(block.Task))) {
	f(&n.Waiting, func(block.Task) { n.claimed = false }, func(block.Task) {})
	n.arrived()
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

// Move is the same as a lane's, for the stream's rest.
func (s *Stream) Move(f func(list *block.List, loaded, dropped func(block.Task))) {
	reach := block.None
	f(&s.Rest, func(t block.Task) {
		r := t.Record()
		reach = max(reach, s.joinedRest(&r, t.Hash()))
	}, s.leftRest)
	s.reach(reach)
	s.Ledger.touch()
}

func (s *Stream) leftRest(t block.Task) {
	if n := s.Lane(t.Hash()); !n.Ahead() {
		n.Later--
		n.update()
	}
}

// Load brings the first parked task of the stream's rest back.
func (s *Stream) Load(m *batch.Match, hash uint64) {
	if s.Rest.Load(&m.Record, hash); !s.Rest.Spilled() {
		s.reach(s.joinedRest(&m.Record, hash))
	}
	s.Ledger.unsave()
}

// Pass notes that a read found no parked task of the stream's rest below an offset.
func (s *Stream) Pass(offset int64) {
	s.Rest.Pass(offset)
	s.rejoin()
	s.Ledger.unsave()
}

// Unload moves an open task's record to an extent with that owner, or with nil leaves it in Kafka.
func (o *Task) Unload(owner any) {
	if owner != nil {
		o.Extent = o.Lane.Stream.Waiting.Spill(&o.Record, owner)
	}
	o.Record.Release()
	o.moved(+1)
}

// Unspill brings an open task's record back from the data of its extent.
func (o *Task) Unspill(data []byte) {
	o.Record, o.Extent = o.Extent.Task(data), nil
	o.moved(-1)
}

// DropExtent leaves an open task's record in Kafka, if the spill has it.
func (o *Task) DropExtent() {
	if o.Extent != nil {
		o.Extent.Drop()
		o.Extent = nil
	}
}

func (o *Task) moved(unloaded int32) {
	o.Lane.Unloaded += unloaded
	o.offerToWriter()
	o.Lane.update()
	o.Lane.Stream.Ledger.widen()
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
	}
	o.moved(0)
}

// Unmatched counts a parked task of the lane that the patterns no longer take.
func (n *Lane) Unmatched(offset int64) {
	n.Stream.Ledger.effects.Losses.Unmatched++
	n.Pass(offset + 1)
}
