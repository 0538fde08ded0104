package checkpoint

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"time"
)

// Version 1 is "kf1:" and the unpadded URL-safe base64 of the following, with
// numbers as unsigned varints and offsets counted from the committed one:
//
//	topic id (16 bytes), patterns (4), epoch+1, frontier, spanned, number of streams
//	per stream: tail+1 (0 for none), backlog, matched, untouched, number of entries
//	  per entry: head (1), hash (6; only for a lane's first entry), offset,
//	             attempts (only if the head cannot hold them), the kind's value
//	CRC-32 of the committed offset and all of the above (4)
//
// A lane's entries stand together by rising offset, and lanes by their first.
// So an entry's offset is the step from the entry before it in its lane or,
// for a lane's first, from the first of the lane before. placement.go says how
// a Placement travels among the entries.
const (
	family = "kf"
	prefix = family + "1:"

	headKind     = 0b0000_0111
	headSameLane = 0b0000_1000
	attemptShift = 4
	attemptsMore = 15
)

// The kinds of entry in a head byte.
const (
	kindReady       = iota
	kindLeased      // value: seconds
	kindLeasedAgain // as long as the lease before it
	kindRetrying    // value: Unix seconds
	kindDying
	kindTail
	kindTailCounted // value: backlog
)

// Why metadata cannot be used. The committed offset still holds.
var (
	ErrForeign = errors.New("the commit's metadata is not a keyfan checkpoint")
	ErrNewer   = errors.New("the checkpoint is in a format that this release does not know")
	ErrDamaged = errors.New("the checkpoint is damaged, or belongs to another offset")
)

// Encode returns the checkpoint as text, whatever its length; see Fit.
func (c *Checkpoint) Encode() string {
	sorted := *c
	sorted.Entries = inLaneOrder(c.Entries)
	return text(sorted.appendTo(nil))
}

func text(raw []byte) string { return prefix + base64.RawURLEncoding.EncodeToString(raw) }

func textLength(raw []byte) int { return len(prefix) + base64.RawURLEncoding.EncodedLen(len(raw)) }

func sameLane(a, b *Entry) bool { return a.Stream == b.Stream && a.Hash == b.Hash }

// inLaneOrder returns the entries in the order in which they are stored.
func inLaneOrder(entries []Entry) []Entry {
	type lane struct {
		stream int
		hash   uint64
	}
	first := make(map[lane]int64, len(entries))
	for _, e := range entries {
		if low, ok := first[lane{e.Stream, e.Hash}]; !ok || e.Offset < low {
			first[lane{e.Stream, e.Hash}] = e.Offset
		}
	}
	sorted := slices.Clone(entries)
	slices.SortFunc(sorted, func(a, b Entry) int {
		if sameLane(&a, &b) {
			return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.State, b.State))
		}
		return cmp.Or(cmp.Compare(a.Stream, b.Stream),
			cmp.Compare(first[lane{a.Stream, a.Hash}], first[lane{b.Stream, b.Hash}]),
			cmp.Compare(a.Hash, b.Hash))
	})
	return sorted
}

// appendTo needs the entries in lane order.
func (c *Checkpoint) appendTo(b []byte) []byte {
	c = c.withPlacement()
	base := c.Offset()
	put := func(n int64) { b = binary.AppendUvarint(b, uint64(n)) }
	b = append(b, c.Topic[:]...)
	b = binary.LittleEndian.AppendUint32(b, c.Patterns)
	put(int64(c.Epoch) + 1)
	put(c.Frontier - base)
	put(c.Spanned)
	put(int64(len(c.Streams)))
	rest, lease := c.Entries, int64(0)
	for index, s := range c.Streams {
		if s.Tail == None {
			put(0)
		} else {
			put(s.Tail - base + 1)
		}
		put(s.Backlog)
		put(s.Matched)
		put(max(s.Untouched-base, 0))
		n := 0
		for n < len(rest) && rest[n].Stream == index {
			n++
		}
		put(int64(n))
		laneStart := base
		for i := range rest[:n] {
			e := &rest[i]
			kind, value := e.kind(lease)
			head := kind | byte(min(e.Attempts, attemptsMore))<<attemptShift
			if i > 0 && sameLane(e, &rest[i-1]) {
				b = append(b, head|headSameLane)
				put(e.Offset - rest[i-1].Offset)
			} else {
				b = binary.LittleEndian.AppendUint64(append(b, head), e.Hash)
				b = b[:len(b)-2]
				put(e.Offset - laneStart)
				laneStart = e.Offset
			}
			if e.Attempts >= attemptsMore {
				put(int64(e.Attempts))
			}
			if value >= 0 {
				put(value)
			}
			if kind == kindLeased {
				lease = value
			}
		}
		rest = rest[n:]
	}
	return binary.LittleEndian.AppendUint32(b, checksum(base, b))
}

// kind gives the entry's kind, and its value or -1.
func (e *Entry) kind(lastLease int64) (kind byte, value int64) {
	switch e.State {
	case Leased:
		if seconds := int64((e.Lease + time.Second - 1) / time.Second); seconds != lastLease {
			return kindLeased, seconds
		}
		return kindLeasedAgain, -1
	case Retrying:
		return kindRetrying, max(e.RetryAt, 0)
	case Dying:
		return kindDying, -1
	case Tail:
		if e.Backlog > 0 {
			return kindTailCounted, e.Backlog
		}
		return kindTail, -1
	default:
		return kindReady, -1
	}
}

func checksum(offset int64, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(binary.LittleEndian.AppendUint64(nil, uint64(offset))), crc32.IEEETable, body)
}

// Decode reads the metadata that was committed with offset.
func Decode(offset int64, metadata string) (Checkpoint, error) {
	body, ok := strings.CutPrefix(metadata, prefix)
	if !ok {
		if version, _, found := strings.Cut(metadata, ":"); found && strings.TrimRight(version, "0123456789") == family {
			return Checkpoint{}, ErrNewer
		}
		return Checkpoint{}, ErrForeign
	}
	raw, err := base64.RawURLEncoding.DecodeString(body)
	end := len(raw) - crc32.Size
	if err != nil || end < 0 || offset < 0 || binary.LittleEndian.Uint32(raw[end:]) != checksum(offset, raw[:end]) {
		return Checkpoint{}, ErrDamaged
	}
	d := decoder{rest: raw[:end]}
	c := d.checkpoint(offset)
	if d.bad || len(d.rest) > 0 || c.Offset() != offset {
		return Checkpoint{}, ErrDamaged
	}
	c.takePlacement()
	return c, nil
}

// decoder yields zeros once it is bad.
type decoder struct {
	rest  []byte
	lease time.Duration
	bad   bool
}

func (d *decoder) checkpoint(base int64) Checkpoint {
	c := Checkpoint{Topic: [16]byte(d.bytes(16)), Patterns: binary.LittleEndian.Uint32(d.bytes(4))}
	c.Epoch = int32(d.number(math.MaxInt32+1) - 1)
	c.Frontier = d.offset(base)
	c.Spanned = d.number(maxSpanned)
	c.Streams = make([]Stream, d.number(MaxStreams))
	for index := range c.Streams {
		s := &c.Streams[index]
		if s.Tail = d.offset(base - 1); s.Tail < base {
			s.Tail = None
		}
		s.Backlog = d.number(maxOffset)
		s.Matched = d.number(maxSpanned)
		if untouched := d.offset(base); untouched > base {
			s.Untouched = untouched
		}
		laneStart, last := base, Entry{Offset: base}
		for range d.number(int64(len(d.rest))) {
			head := d.bytes(1)[0]
			e := Entry{Stream: index, Hash: last.Hash, Attempts: int32(head >> attemptShift)}
			if head&headSameLane != 0 {
				e.Offset = d.offset(last.Offset)
			} else {
				var hash [8]byte
				copy(hash[:], d.bytes(6))
				e.Hash, e.Offset = binary.LittleEndian.Uint64(hash[:]), d.offset(laneStart)
				laneStart = e.Offset
			}
			if e.Attempts == attemptsMore {
				e.Attempts = int32(d.number(math.MaxInt32))
			}
			d.state(&e, head&headKind)
			c.Entries, last = append(c.Entries, e), e
		}
	}
	return c
}

func (d *decoder) state(e *Entry, kind byte) {
	switch kind {
	case kindReady:
	case kindLeased:
		d.lease = time.Duration(d.number(math.MaxInt32)) * time.Second
		fallthrough
	case kindLeasedAgain:
		e.State, e.Lease = Leased, d.lease
	case kindRetrying:
		e.State, e.RetryAt = Retrying, d.number(1<<33)
	case kindDying:
		e.State = Dying
	case kindTailCounted:
		e.Backlog = d.number(maxOffset)
		fallthrough
	case kindTail:
		e.State = Tail
	default:
		d.bad = true
	}
}

const (
	maxOffset  = math.MaxInt64 / 2
	maxSpanned = math.MaxInt32
)

func (d *decoder) offset(from int64) int64 { return from + d.number(maxOffset-from) }

func (d *decoder) number(limit int64) int64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 || limit < 0 || value > uint64(limit) {
		d.bad, d.rest = true, nil
		return 0
	}
	d.rest = d.rest[n:]
	return int64(value)
}

func (d *decoder) bytes(n int) []byte {
	if len(d.rest) < n {
		d.bad, d.rest = true, nil
		return make([]byte, n)
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}
