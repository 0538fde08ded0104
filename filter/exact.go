package filter

import (
	"encoding/binary"
	"math/bits"
)

// exactKeys finds a key's own entry. Most keys have none, and two cheaper
// tests say so before the map is asked.
type exactKeys struct {
	lengths uint64 // a bit for each key's length, modulo 64
	sieve   sieve
	entries map[string]*entry
}

func newExactKeys(entries map[string]*entry) exactKeys {
	x := exactKeys{sieve: newSieve(len(entries)), entries: entries}
	for key := range entries {
		x.lengths |= 1 << (len(key) % 64)
		x.sieve.add(hashOf([]byte(key)))
	}
	return x
}

func (x *exactKeys) hasLength(n int) bool { return x.lengths&(1<<(uint(n)%64)) != 0 }

const golden = 0x9e3779b97f4a7c15

// hashOf is for a sieve, where a collision costs only a lookup. It runs for every
// record, and for a short key takes less time than a call into hash/maphash.
func hashOf(b []byte) (hash uint64) {
	if len(b) < 8 {
		return extend(golden, b)
	}
	hash = binary.LittleEndian.Uint64(b[len(b)-8:])
	for ; len(b) > 8; b = b[8:] {
		hash = bits.RotateLeft64(hash*golden, 32) ^ binary.LittleEndian.Uint64(b)
	}
	return hash * golden
}

// sieve is a Bloom filter that keeps each hash's two bits in one word, so a test
// is one load. It lets through under 1 in 100 hashes that it does not have.
type sieve struct {
	words []uint64 // a power of two, with 32 to 64 bits for each hash
}

func newSieve(hashes int) sieve {
	return sieve{make([]uint64, 1<<bits.Len(uint(hashes/2)))}
}

func (s *sieve) place(hash uint64) (word *uint64, mask uint64) {
	return &s.words[hash>>32&uint64(len(s.words)-1)], 1<<(hash>>58) | 1<<(hash>>52&63)
}

func (s *sieve) add(hash uint64) {
	word, mask := s.place(hash)
	*word |= mask
}

func (s *sieve) mayHave(hash uint64) bool {
	word, mask := s.place(hash)
	return *word&mask == mask
}
