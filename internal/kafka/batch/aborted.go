package batch

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// Aborted is an aborted transaction, as a fetch reply lists it.
type Aborted struct{ ProducerID, FirstOffset int64 }

// transactions follows the aborted transactions through one run of batches.
type transactions struct {
	sorted []Aborted
	begun  int            // sorted[:begun] began at or before the current batch
	open   map[int64]bool // producers whose abort marker is still to come
}

func (t *transactions) reset(aborted []Aborted) {
	t.sorted = append(t.sorted[:0], aborted...)
	slices.SortFunc(t.sorted, func(a, b Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	t.begun = 0
	clear(t.open)
}

// aborts reports whether b's producer is inside an aborted transaction at b.
// Batches must come in order.
func (t *transactions) aborts(b encoded) bool {
	for ; t.begun < len(t.sorted) && t.sorted[t.begun].FirstOffset < b.end(); t.begun++ {
		if t.open == nil {
			t.open = make(map[int64]bool)
		}
		t.open[t.sorted[t.begun].ProducerID] = true
	}
	return t.open[b.producer()]
}

// marker reads a control batch, and ends the transaction that it aborts.
func (t *transactions) marker(b encoded) error {
	if !t.aborts(b) || b.count() == 0 { // compaction can leave a marker's batch empty
		return nil
	}
	record, _ := field(b, headerSize)
	_, i := varint(record, 1) // the timestamp, after the attributes
	_, i = varint(record, i)  // the offset
	key, _ := field(record, i)
	if len(key) < 4 || b.codec() != codecNone {
		return corrupt("its transaction marker is malformed")
	}
	const abort = 0
	if binary.BigEndian.Uint16(key[2:]) == abort { // a version, then the type
		delete(t.open, b.producer())
	}
	return nil
}
