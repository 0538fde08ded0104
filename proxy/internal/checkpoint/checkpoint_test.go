package checkpoint

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

var sample = Checkpoint{
	Topic: [16]byte{1, 2, 3, 15: 16}, Epoch: 7, Patterns: 0xfeedbeef, Frontier: 90_000, Spanned: 80_000,
	Streams: []Stream{{Tail: None, Backlog: 5003, Matched: 6000, Untouched: 52}, {Tail: 70_000, Backlog: 12}},
	Entries: []Entry{
		{Hash: 0xa1a2a3a4a5a6, Offset: 41, State: Leased, Attempts: 1, Lease: time.Minute},
		{Hash: 0xa1a2a3a4a5a6, Offset: 44, State: Tail, Backlog: 5000},
		{Hash: NoKey, Offset: 50, State: Leased, Attempts: 2, Lease: time.Minute},
		{Hash: NoKey, Offset: 51, State: Retrying, Attempts: 300, RetryAt: 1_800_000_000},
		{Stream: 1, Hash: 7, Offset: 43, State: Dying, Attempts: 10},
		{Stream: 1, Hash: 8, Offset: 60_000, State: Ready},
		{Stream: 1, Hash: 8, Offset: 60_001, State: Tail},
	},
}

func TestVersion1StaysReadable(t *testing.T) {
	golden, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	got, err := Decode(41, strings.TrimSpace(string(golden)))
	if err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v, %v; the sample encodes as %s", got, err, sample.Encode())
	}
	// The first 48 bits of XXH64's published result for the empty input.
	if got := Hash([]byte{}); got != 0xef46db3751d8 || Hash(nil) != NoKey {
		t.Errorf("the empty key hashes to %x", got)
	}
}

func TestUnusableMetadataIsNamed(t *testing.T) {
	good := sample.Encode()
	for _, c := range []struct {
		offset   int64
		metadata string
		want     error
	}{
		{41, "", ErrForeign},
		{41, `{"other": "tool"}`, ErrForeign},
		{41, "kf2:AAAA", ErrNewer},
		{42, good, ErrDamaged},
		{41, good[:len(good)-4], ErrDamaged},
		{41, good[:20] + "!" + good[21:], ErrDamaged},
		{41, prefix, ErrDamaged},
	} {
		if _, err := Decode(c.offset, c.metadata); !errors.Is(err, c.want) {
			t.Errorf("%d %q: got %v, want %v", c.offset, c.metadata, err, c.want)
		}
	}
}

func random(r *rand.Rand) Checkpoint {
	base, span := r.Int64N(1<<40), int64(1)<<(4+r.IntN(28))
	c := Checkpoint{Epoch: r.Int32N(9) - 1, Patterns: r.Uint32(), Frontier: base + span}
	for range 1 + r.IntN(4) {
		s := Stream{Tail: None, Backlog: r.Int64N(span)}
		if r.IntN(2) == 0 {
			s.Tail = base + r.Int64N(span)
		}
		c.Streams = append(c.Streams, s)
	}
	for range r.IntN(1 << r.IntN(12)) {
		e := Entry{Stream: r.IntN(len(c.Streams)), Hash: r.Uint64N(1000), Offset: base + r.Int64N(span), State: State(r.IntN(5))}
		switch e.State {
		case Leased:
			e.Attempts, e.Lease = 1+r.Int32N(20), time.Duration(1+r.IntN(3))*time.Minute
		case Retrying:
			e.Attempts, e.RetryAt = 1+r.Int32N(20), r.Int64N(1<<31)
		case Tail:
			e.Backlog = r.Int64N(3)
		case Ready, Dying:
		}
		c.Entries = append(c.Entries, e)
	}
	return c
}

func TestFitCoversEverythingAndKeepsTheOldestLeases(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		c, limit := random(r), []int{4096, 4096, 500, 60, 10}[r.IntN(5)]
		fitted, encoded := c.Fit(limit)
		if len(encoded) > limit || fitted.Offset() != c.Offset() {
			t.Fatalf("seed %d: %d characters of %d, offset %d for %d", seed, len(encoded), limit, fitted.Offset(), c.Offset())
		}
		if encoded != "" {
			got, err := Decode(c.Offset(), encoded)
			if err != nil || got.Encode() != encoded || len(got.Entries) != len(fitted.Entries) {
				t.Fatalf("seed %d: it does not come back: %v", seed, err)
			}
			fitted = got
		}
		for stream := range c.Streams {
			if fitted.From(stream) > c.From(stream) {
				t.Fatalf("seed %d: stream %d is covered from %d, not %d", seed, stream, fitted.From(stream), c.From(stream))
			}
		}
		for _, e := range c.Entries {
			if slices.ContainsFunc(fitted.Entries, func(f Entry) bool {
				return sameLane(&e, &f) && e.Offset == f.Offset && e.Attempts == f.Attempts && (e.State == f.State || e.State == Retrying && f.State == Ready)
			}) {
				continue
			}
			if e.Offset < fitted.From(e.Stream) {
				t.Fatalf("seed %d: %+v is no longer covered", seed, e)
			}
			if e.State == Leased && slices.ContainsFunc(fitted.Entries, func(f Entry) bool { return f.State != Leased || f.Offset > e.Offset }) {
				t.Fatalf("seed %d: the lease of %d went before something of less worth", seed, e.Offset)
			}
		}
	}
}

// FuzzDecode gives every input a right checksum, so that it reaches the parser.
func FuzzDecode(f *testing.F) {
	raw := sample.appendTo(nil)
	f.Add(int64(41), raw[:len(raw)-4])
	placed := sample
	placed.Placement = samplePlacement
	raw = placed.appendTo(nil)
	f.Add(int64(41), raw[:len(raw)-4])
	f.Fuzz(func(t *testing.T, offset int64, body []byte) {
		_, _ = Decode(offset, prefix+string(body))
		c, err := Decode(offset, text(binary.LittleEndian.AppendUint32(slices.Clone(body), checksum(offset, body))))
		if err != nil {
			return
		}
		again, err := Decode(offset, c.Encode())
		if err != nil || again.Frontier != c.Frontier || again.Placement != c.Placement ||
			len(again.Entries) != len(c.Entries) || !slices.Equal(again.Streams, c.Streams) {
			t.Fatalf("%+v came back as %+v: %v", c, again, err)
		}
	})
}
