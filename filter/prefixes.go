package filter

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// prefixes finds the longest prefix of a key. Two sieves turn away most keys that
// have none. The others go down a trie that looks only at the bytes where
// prefixes part ways, and compares the rest once, at the end.
type prefixes struct {
	shortest int   // the length of the shortest prefix, MaxInt if there is none
	heads    sieve // has the hash of the first shortest bytes of each prefix
	wholes   sieve // has that hash, extended over the rest of the prefix
	lengths  []int // of the prefixes, ascending
	nodes    []node
	edges    []int32  // indexes into nodes; 0, the root, for none
	entries  []*entry // sorted
}

// node stands for the prefixes that share their first depth bytes.
type node struct {
	edges int32 // edges[edges:edges+span] are for the next byte being low, low+1, ...
	entry int32 // the longest prefix that ends here or above, or -1
	depth uint16
	low   uint16
	span  uint16
}

func newPrefixes(entries map[string]*entry) prefixes {
	p := prefixes{shortest: math.MaxInt, heads: newSieve(len(entries)), wholes: newSieve(len(entries))}
	p.entries = slices.SortedFunc(maps.Values(entries), func(a, b *entry) int { return strings.Compare(a.literal, b.literal) })
	for prefix := range entries {
		p.shortest = min(p.shortest, len(prefix))
	}
	for prefix := range entries {
		hash := hashOf([]byte(prefix[:p.shortest]))
		p.heads.add(hash)
		p.wholes.add(extend(hash, []byte(prefix[p.shortest:])))
		p.lengths = append(p.lengths, len(prefix))
	}
	slices.Sort(p.lengths)
	p.lengths = slices.Compact(p.lengths)
	if len(entries) > 0 {
		p.build(0, len(entries), -1)
	}
	return p
}

// build adds the node for entries[from:to], below the entry above.
func (p *prefixes) build(from, to int, above int32) int32 {
	first, last := p.entries[from].literal, p.entries[to-1].literal
	depth := 0
	for depth < len(first) && first[depth] == last[depth] {
		depth++
	}
	n := node{edges: int32(len(p.edges)), entry: above, depth: uint16(depth)}
	if depth == len(first) {
		if above >= 0 {
			p.entries[from].shorter = p.entries[above]
		}
		n.entry = int32(from)
		from++
	}
	if from < to {
		n.low = uint16(p.entries[from].literal[depth])
		n.span = uint16(last[depth]) - n.low + 1
	}
	index := int32(len(p.nodes))
	p.nodes = append(p.nodes, n)
	p.edges = append(p.edges, make([]int32, n.span)...)

	for from < to {
		next, end := p.entries[from].literal[depth], from+1
		for end < to && p.entries[end].literal[depth] == next {
			end++
		}
		child := p.build(from, end, n.entry)
		p.edges[n.edges+int32(next)-int32(n.low)] = child
		from = end
	}
	return index
}

func (p *prefixes) mayMatch(key []byte) bool {
	hash, hashed := hashOf(key[:p.shortest]), p.shortest
	if !p.heads.mayHave(hash) {
		return false
	}
	for _, length := range p.lengths {
		if length > len(key) {
			break
		}
		if hash, hashed = extend(hash, key[hashed:length]), length; p.wholes.mayHave(hash) {
			return true
		}
	}
	return false
}

// extend folds more bytes into a hash, so that each length costs a step and
// not a new hash. Only the upper half of the result is well mixed.
func extend(hash uint64, more []byte) uint64 {
	for _, c := range more {
		hash = (hash ^ uint64(c)) * golden
	}
	return hash
}

// longest returns the entry of the longest prefix of key, or nil. The key has
// at least p.shortest bytes.
func (p *prefixes) longest(key []byte) *entry {
	if !p.mayMatch(key) {
		return nil
	}
	n := &p.nodes[0]
	for int(n.depth) < len(key) {
		edge := uint16(key[n.depth]) - n.low
		if edge >= n.span {
			break
		}
		child := p.edges[n.edges+int32(edge)]
		if child == 0 {
			break
		}
		n = &p.nodes[child]
	}
	if n.entry < 0 {
		return nil
	}
	// Every prefix of key lies on the path, but the walk skipped bytes.
	e := p.entries[n.entry]
	for e != nil && (len(key) < len(e.literal) || string(key[:len(e.literal)]) != e.literal) {
		e = e.shorter
	}
	return e
}
