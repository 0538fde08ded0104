package placement

import (
	"slices"
	"time"
)

// The absence of misplaced records proves nothing on a topic with few keys: they
// may all fit by chance, while a rare key of the group's lies elsewhere. So a
// partitioner is proven only when many keys have fitted, or all of the group's own.

// evidence is what has fitted on one partition.
type evidence struct {
	keys    int
	ownKeys bool
}

// WantsKeys reports whether Fitted would learn anything from a scan that begins now.
func (t *Topic) WantsKeys(now time.Time) bool { return !t.proven && !t.rereading(now) }

// Fitted takes the hashes of keys that a scan found in their place. alarm is the
// topic's when that scan began.
func (p *Partition) Fitted(alarm int64, hashes []uint64) {
	t := p.topic
	if alarm != t.alarm || t.proven {
		return
	}
	for _, hash := range hashes {
		p.keys[hash] = true
	}
	unseen := slices.ContainsFunc(t.homes[p.index], func(hash uint64) bool { return !p.keys[hash] })
	t.learn(p.index, evidence{len(p.keys), !unseen})
}

func (t *Topic) learn(index int32, e evidence) {
	known := t.evidence[index]
	e = evidence{max(e.keys, known.keys), e.ownKeys || known.ownKeys}
	if t.proven || e == known {
		return
	}
	t.evidence[index] = e
	keys, homes := 0, 0
	for index, e := range t.evidence {
		keys += e.keys
		if e.ownKeys && t.homes[index] != nil {
			homes++
		}
	}
	t.proven = keys >= ProofKeys || homes == len(t.homes)
}
