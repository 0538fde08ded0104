package filter

import (
	"hash/maphash"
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
		x.sieve.add(key)
	}
	return x
}

func (x *exactKeys) hasLength(n int) bool { return x.lengths&(1<<(uint(n)%64)) != 0 }

func (x *exactKeys) find(key []byte) *entry {
	if !x.sieve.mayHave(key) {
		return nil
	}
	return x.entries[string(key)]
}

// sieve is a Bloom filter that keeps each string's two bits in one word, so a
// test is one load. It lets through 1 or 2 in 100 strings that it does not have.
type sieve struct {
	seed  maphash.Seed
	words []uint64 // a power of two, with 16 to 32 bits for each string
}

func newSieve(strings int) sieve {
	return sieve{maphash.MakeSeed(), make([]uint64, 1<<bits.Len(uint(strings/4)))}
}

func (s *sieve) place(hash uint64) (word *uint64, mask uint64) {
	return &s.words[hash&uint64(len(s.words)-1)], 1<<(hash>>58) | 1<<(hash>>52&63)
}

func (s *sieve) add(key string) {
	word, mask := s.place(maphash.String(s.seed, key))
	*word |= mask
}

func (s *sieve) mayHave(key []byte) bool {
	word, mask := s.place(maphash.Bytes(s.seed, key))
	return *word&mask == mask
}
