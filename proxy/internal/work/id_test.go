package work

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

var sample = ID{
	Topic:    [16]byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
	Redriven: true, Partition: 3, Offset: 41, KeyHash: 0xa1a2a3a4a5a6, Attempt: 2, Nonce: 0xb1b2b3b4b5b6b7b8,
}

// Workers keep ids across a rolling update, so this text must always parse.
const golden = "AQEBAgMEBQYHCAkKCwwNDg8QAwAAACkAAAAAAAAApqWko6KhAgAAALi3trW0s7Kxn8Qy"

func TestGoldenID(t *testing.T) {
	if got := sample.String(); got != golden {
		t.Errorf("text = %s, want %s", got, golden)
	}
	if got, err := ParseID([]byte(golden)); err != nil || got != sample {
		t.Errorf("ParseID = %#v, %v", got, err)
	}
}

func TestIDRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	ids := []ID{
		{Attempt: 1, Nonce: 1},
		{Partition: math.MaxInt32, Offset: math.MaxInt64, KeyHash: 1<<48 - 1, Attempt: math.MaxInt32 - 1, Nonce: math.MaxUint64},
	}
	for range 1000 {
		id := ID{
			Redriven: random.IntN(2) == 0, Partition: random.Int32(), Offset: random.Int64(),
			KeyHash: random.Uint64() >> 16, Attempt: 1 + random.Int32N(1000), Nonce: random.Uint64() | 1,
		}
		for i := range id.Topic {
			id.Topic[i] = byte(random.Uint32())
		}
		ids = append(ids, id)
	}
	for _, id := range ids {
		text := id.Append(nil)
		if got, err := ParseID(text); err != nil || got != id || len(text) != IDLength {
			t.Fatalf("%#v came back from %s as %#v, %v", id, text, got, err)
		}
	}
}

func TestDamagedIDsAreRefused(t *testing.T) {
	bad := []string{"", golden[1:], golden + "A", strings.ToLower(golden), strings.Repeat("\n", IDLength)}
	for i := range golden {
		for _, c := range "Az0_=\n " {
			if text := golden[:i] + string(c) + golden[i+1:]; text != golden {
				bad = append(bad, text)
			}
		}
	}
	for _, id := range []ID{
		{Attempt: 1}, {Nonce: 1}, {Attempt: math.MaxInt32, Nonce: 1},
		{Partition: -1, Attempt: 1, Nonce: 1}, {Offset: -1, Attempt: 1, Nonce: 1},
	} {
		bad = append(bad, id.String())
	}
	for _, text := range bad {
		if _, err := ParseID([]byte(text)); !errors.Is(err, ErrBadID) {
			t.Errorf("ParseID(%q) = %v", text, err)
		}
	}
}

// An id that parses has exactly one spelling.
func FuzzParseID(f *testing.F) {
	f.Add([]byte(golden))
	f.Add([]byte(strings.Repeat("A", IDLength)))
	f.Fuzz(func(t *testing.T, text []byte) {
		if id, err := ParseID(text); err == nil && id.String() != string(text) {
			t.Fatalf("%q parsed, but is written %q", text, id)
		}
	})
}

func BenchmarkID(b *testing.B) {
	text := make([]byte, 0, IDLength)
	for b.Loop() {
		if _, err := ParseID(sample.Append(text)); err != nil {
			b.Fatal(err)
		}
	}
}
