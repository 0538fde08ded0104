package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// model is a group whose members follow each plan, as Member does.
type model struct {
	subs       []subscription
	sizes      map[string]int
	busy       []Partition
	generation int32
}

// round runs one generation and checks that no partition has two owners.
func (g *model) round(t *testing.T) (p plan, given int) {
	t.Helper()
	g.generation++
	p = assign(g.subs, g.sizes, g.busy...)
	for i := range g.subs {
		s := &g.subs[i]
		for _, part := range s.owned {
			if owner, owned := p.owners[part]; !owned && int(part.Partition) < g.sizes[part.Topic] {
				given++
			} else if owned && owner != s.ID {
				t.Fatalf("%v went to %s before %s let go", part, owner, s.ID)
			}
		}
		s.owned, s.generation = p.share(s.ID), g.generation
	}
	if p.moving != (given > 0) {
		t.Fatalf("moving is %v with %d partitions given up", p.moving, given)
	}
	return p, given
}

func (g *model) mutate(rng *rand.Rand, name string) {
	switch i, n := rng.IntN(max(len(g.subs), 1)), rng.IntN(10); {
	case n < 4 || len(g.subs) == 0:
		topics := []string{"tasks", "dead"}[:1+min(rng.IntN(4), 1)]
		g.subs = append(g.subs, subscription{Peer: Peer{ID: name}, topics: topics, generation: noGeneration})
	case n < 6:
		g.subs = slices.Delete(g.subs, i, i+1)
	case n < 8:
		g.subs[i].Draining = !g.subs[i].Draining
	default:
		g.sizes[[]string{"tasks", "dead"}[n-8]] = rng.IntN(24)
	}
}

// counts gives the partitions of a topic that each member that may own some has.
func (g *model) counts(topic string) (counts []int, draining bool) {
	takers, draining := candidates(g.subs, topic)
	for _, s := range g.subs {
		if slices.Contains(takers, s.ID) {
			counts = append(counts, len(slices.DeleteFunc(slices.Clone(s.owned), func(p Partition) bool {
				return p.Topic != topic || int(p.Partition) >= g.sizes[topic]
			})))
		}
	}
	return counts, draining
}

// fewestMoves is how many partitions must change hands for an even spread.
func (g *model) fewestMoves() (moves int) {
	for topic, size := range g.sizes {
		for _, s := range g.subs {
			for _, p := range s.owned {
				if p.Topic == topic && int(p.Partition) < size {
					moves++
				}
			}
		}
		counts, draining := g.counts(topic)
		larger := 0
		for _, n := range counts {
			if base := size / len(counts); draining || n <= base {
				moves -= n
			} else {
				moves -= base
				larger++
			}
		}
		if larger > 0 {
			moves -= min(larger, size%len(counts))
		}
	}
	return moves
}

func TestAssignProperties(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			g := &model{sizes: map[string]int{"tasks": rng.IntN(24), "dead": rng.IntN(4)}}
			for step := range 40 {
				for range 1 + rng.IntN(3) {
					g.mutate(rng, fmt.Sprintf("m%x", rng.Uint64()))
				}
				fewest := g.fewestMoves()
				if _, given := g.round(t); given != fewest {
					t.Fatalf("step %d moves %d partitions, where %d would do", step, given, fewest)
				}
				if rng.IntN(4) == 0 {
					continue // the next change comes in the middle of a move
				}
				settled, given := g.round(t)
				if given > 0 {
					t.Fatalf("step %d: the second generation moves %d more", step, given)
				}
				g.checkSettled(t, settled)
				rng.Shuffle(len(g.subs), reflect.Swapper(g.subs))
				if again, _ := g.round(t); !maps.Equal(again.owners, settled.owners) {
					t.Fatalf("step %d: an unchanged group was assigned anew", step)
				}
			}
		})
	}
}

func TestBusyPartitionsAreSpreadToo(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 1))
		g := &model{sizes: map[string]int{"tasks": 24}}
		for _, i := range rng.Perm(24)[:1+rng.IntN(8)] {
			g.busy = append(g.busy, Partition{"tasks", int32(i)})
		}
		for step := range 40 {
			g.mutate(rng, fmt.Sprintf("m%x", rng.Uint64()))
			p, _ := g.round(t)
			for rounds := 1; p.moving; rounds++ {
				if p, _ = g.round(t); rounds > 2 {
					t.Fatalf("seed %d, step %d: the group does not settle", seed, step)
				}
			}
			g.checkSettled(t, p)
			takers, draining := candidates(g.subs, "tasks")
			counts := make([]int, len(takers))
			for _, part := range g.busy {
				if i := slices.Index(takers, p.owners[part]); i >= 0 {
					counts[i]++
				}
			}
			if !draining && slices.Max(counts)-slices.Min(counts) > 1 {
				t.Fatalf("seed %d, step %d: the busy partitions are spread as %v", seed, step, counts)
			}
		}
	}
}

func (g *model) checkSettled(t *testing.T, p plan) {
	t.Helper()
	for topic, size := range g.sizes {
		var subscribed, staying bool
		for _, s := range g.subs {
			if slices.Contains(s.topics, topic) {
				subscribed, staying = true, staying || !s.Draining
			}
		}
		if !subscribed {
			continue
		}
		for i := range int32(size) {
			at := slices.IndexFunc(g.subs, func(s subscription) bool { return s.ID == p.owners[Partition{topic, i}] })
			if at < 0 || !slices.Contains(g.subs[at].topics, topic) || (staying && g.subs[at].Draining) {
				t.Fatalf("%s/%d has no fit owner: %+v", topic, i, p)
			}
		}
		if counts, _ := g.counts(topic); staying && slices.Max(counts)-slices.Min(counts) > 1 {
			t.Fatalf("%s is spread as %v", topic, counts)
		}
	}
}

func TestTheNewerGenerationWinsADispute(t *testing.T) {
	topics := []string{"t"}
	for _, ids := range [][2]string{{"a", "b"}, {"b", "a"}} {
		older, newer := ids[0], ids[1]
		p := assign([]subscription{
			{Peer{ID: older}, topics, []Partition{{"t", 0}, {"t", 1}}, 4},
			{Peer{ID: newer}, topics, []Partition{{"t", 0}}, 5},
		}, map[string]int{"t": 2})
		// Partition 1 stays in transit until the loser has dropped it.
		if want := (map[Partition]string{{"t", 0}: newer}); !maps.Equal(p.owners, want) || !slices.Equal(p.stale, []string{older}) {
			t.Errorf("got %+v, want %v and %s stale", p, want, older)
		}
	}
}
