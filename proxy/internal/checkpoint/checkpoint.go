// Package checkpoint describes what is unfinished on a partition, compactly
// enough to travel in the metadata of an offset commit.
//
// A record is unfinished if any part of the checkpoint covers it: the
// frontier, its stream's tail, or an entry for its key. Everything else is
// done. So whatever makes a checkpoint coarser can repeat work and cannot
// lose it.
package checkpoint

import (
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// None stands for a tail that covers nothing.
	None int64 = -1
	// NoKey is the hash of the records that have no key.
	NoKey uint64 = 0
	// MaxStreams bounds the stream indexes.
	MaxStreams = 256
)

// Hash gives the 48 bits by which a checkpoint knows a key. It is part of the
// stored format.
func Hash(key []byte) uint64 {
	if key == nil {
		return NoKey
	}
	return max(xxhash.Sum64(key)>>16, NoKey+1)
}

// Checkpoint is the unfinished work of one partition.
type Checkpoint struct {
	Topic    [16]byte // Kafka's id of the topic
	Epoch    int32    // leader epoch of the last batch below Frontier, or -1
	Patterns uint32   // fingerprint of the patterns that the stream indexes refer to
	Frontier int64    // inclusive: every record from here on is unfinished
	Spanned  int64    // the recent offsets among which each stream's Matched was counted
	Streams  []Stream // by index
	Entries  []Entry

	Placement Placement
}

// Stream is what holds for all keys of a stream.
type Stream struct {
	Tail    int64 // inclusive: all its records from here on are unfinished; or None
	Backlog int64 // its unfinished tasks below the frontier
	Matched int64 // its share of Spanned, for estimating those past the frontier
	// Untouched is where its unstarted records begin (inclusive), so that a tail
	// from there on repeats nothing. It only guides Fit. 0 stands for Offset().
	Untouched int64
}

// State says what an entry covers, and in what condition.
type State uint8

// The states. All but Tail cover a single offset.
const (
	Ready State = iota
	Leased
	Retrying
	Dying // on its way to the dead-letter topic
	Tail  // every record of the key from Offset on
)

// Entry is unfinished work of one key.
type Entry struct {
	Stream   int
	Hash     uint64
	Offset   int64
	State    State
	Attempts int32         // begun so far, a running one included
	Lease    time.Duration // Leased: the lease's length, stored in whole seconds, rounded up
	RetryAt  int64         // Retrying: Unix seconds
	Backlog  int64         // Tail: the tasks that it covers, or 0 if unknown
}

// Offset is the offset to commit: the lowest that may be unfinished.
func (c *Checkpoint) Offset() int64 {
	low := c.Frontier
	for _, s := range c.Streams {
		if s.Tail != None {
			low = min(low, s.Tail)
		}
	}
	for i := range c.Entries {
		low = min(low, c.Entries[i].Offset)
	}
	return low
}

// From is the offset from which the whole of a stream is unfinished.
func (c *Checkpoint) From(stream int) int64 {
	if stream < len(c.Streams) && c.Streams[stream].Tail != None {
		return min(c.Streams[stream].Tail, c.Frontier)
	}
	return c.Frontier
}
