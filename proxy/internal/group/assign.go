package group

import (
	"cmp"
	"maps"
	"slices"
)

// subscription is what a member tells the leader when it joins.
type subscription struct {
	Peer
	topics     []string
	owned      []Partition // what it owns now
	generation int32       // the last in which they were confirmed
}

// plan is the leader's decision for one generation. Every member gets all of it.
type plan struct {
	members []Peer // sorted by id
	owners  map[Partition]string
	// stale members listed a partition that another has owned more recently. They
	// must drop everything without a commit.
	stale []string
	// moving says that partitions are in transit, so another generation follows.
	moving bool
	// sizes counts the partitions of the topics that the leader could look up.
	sizes map[string]int32
}

// assign spreads each topic's partitions evenly over the members that take
// them, moving as few as it can. A partition that must move goes to nobody: its
// owner lets go and rejoins, and the next generation places it. The busy
// partitions are also spread evenly among themselves.
func assign(subs []subscription, sizes map[string]int, busy ...Partition) plan {
	subs = slices.SortedFunc(slices.Values(subs), func(a, b subscription) int { return cmp.Compare(a.ID, b.ID) })
	current, stale := currentOwners(subs)
	p := plan{owners: map[Partition]string{}, stale: slices.Sorted(maps.Keys(stale))}
	for _, s := range subs {
		p.members = append(p.members, s.Peer)
	}
	for topic, size := range sizes {
		given := map[string]int{}
		for _, parts := range busyAndOthers(topic, size, busy) {
			targets := make([]string, len(parts))
			for i, part := range parts {
				targets[i] = current[part]
			}
			takers, draining := candidates(subs, topic)
			spread(targets, takers, given, draining)
			for i, target := range targets {
				given[target]++
				owner, taken := current[parts[i]]
				if target != "" && !stale[target] && (!taken || owner == target) {
					p.owners[parts[i]] = target
				} else if target != "" {
					p.moving = true
				}
			}
		}
	}
	return p
}

func busyAndOthers(topic string, size int, busy []Partition) (sets [2][]Partition) {
	for i := range int32(size) {
		if part := (Partition{topic, i}); slices.Contains(busy, part) {
			sets[0] = append(sets[0], part)
		} else {
			sets[1] = append(sets[1], part)
		}
	}
	return sets
}

// currentOwners finds who owns each listed partition. The newer generation
// wins a dispute, and then the earlier of subs.
func currentOwners(subs []subscription) (current map[Partition]string, stale map[string]bool) {
	current, stale = map[Partition]string{}, map[string]bool{}
	newestFirst := func(a, b subscription) int { return cmp.Compare(b.generation, a.generation) }
	for _, s := range slices.SortedStableFunc(slices.Values(subs), newestFirst) {
		for _, part := range s.owned {
			if owner, taken := current[part]; !taken {
				current[part] = s.ID
			} else if owner != s.ID {
				stale[s.ID] = true
			}
		}
	}
	return current, stale
}

// candidates lists the members that may own a topic's partitions. They are
// draining ones only where there are no others.
func candidates(subs []subscription, topic string) (ids []string, draining bool) {
	byDraining := map[bool][]string{}
	for _, s := range subs {
		if slices.Contains(s.topics, topic) {
			byDraining[s.Draining] = append(byDraining[s.Draining], s.ID)
		}
	}
	draining = len(byDraining[false]) == 0
	return byDraining[draining], draining
}

// spread turns each partition's owner, or "", into the taker that should own
// it. given counts what each has been given of the topic already. With keep,
// takers give up nothing: a move between members that are all about to leave
// gains nothing.
func spread(targets, takers []string, given map[string]int, keep bool) {
	if len(takers) == 0 {
		clear(targets)
		return
	}
	counts := map[string]int{}
	for _, owner := range targets {
		counts[owner]++
	}
	// The larger shares go to those who have been given least, and then to those
	// who own most, so that the fewest move.
	slices.SortStableFunc(takers, func(a, b string) int {
		return cmp.Or(cmp.Compare(given[a], given[b]), cmp.Compare(counts[b], counts[a]))
	})
	room := map[string]int{}
	for i, id := range takers {
		room[id] = len(targets) / len(takers)
		if i < len(targets)%len(takers) {
			room[id]++
		}
	}
	for i, owner := range targets {
		if left, takes := room[owner]; takes && (left > 0 || keep) {
			room[owner]--
		} else {
			targets[i] = ""
		}
	}
	for i := range targets {
		if targets[i] == "" {
			targets[i] = slices.MaxFunc(takers, func(a, b string) int { return cmp.Compare(room[a], room[b]) })
			room[targets[i]]--
		}
	}
}

// share lists a member's partitions in order.
func (p plan) share(id string) []Partition {
	var parts []Partition
	for part, owner := range p.owners {
		if owner == id {
			parts = append(parts, part)
		}
	}
	slices.SortFunc(parts, comparePartitions)
	return parts
}

func comparePartitions(a, b Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}
