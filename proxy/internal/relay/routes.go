package relay

import (
	"slices"

	"github.com/keyfan/keyfan/proxy/internal/group"
	"github.com/keyfan/keyfan/proxy/internal/peer"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// routes is a view, arranged for look-ups. It is never changed once published.
type routes struct {
	view group.View
	// links lead to every other member, and peers are those that can be dialled.
	links, peers []*link
	// remote holds the partitions that other members own.
	remote map[place]*link
	listed map[peer.Fingerprint]bool
	// replaced is closed when there is a newer view.
	replaced chan struct{}
}

// place is a partition as an id names it.
type place struct {
	redriven  bool
	partition int32
}

// route arranges a view, keeping the links to members that are still the same.
func (r *Relay) route(view group.View, old *routes) (next *routes, added, dropped []*link) {
	next = &routes{
		view: view, remote: map[place]*link{}, listed: map[peer.Fingerprint]bool{}, replaced: make(chan struct{}),
	}
	dropped = slices.Clone(old.links)
	byID := map[string]*link{}
	for _, member := range view.Members {
		if member.ID == view.Self {
			continue
		}
		member.Draining = false
		var l *link
		if i := slices.IndexFunc(dropped, func(l *link) bool { return l.member == member }); i >= 0 {
			l = dropped[i]
			dropped = slices.Delete(dropped, i, i+1)
		} else {
			l = r.newLink(member)
			added = append(added, l)
		}
		byID[member.ID] = l
		next.links = append(next.links, l)
		if l.client != nil {
			next.peers = append(next.peers, l)
			next.listed[member.Fingerprint] = true
		}
	}
	for p, owner := range view.Owners {
		// While a rolling update adds the dead-letter topic, a member that does
		// not know it yet can be handed its tasks by one that does.
		known := p.Topic == r.cfg.Topic || p.Topic == r.cfg.DeadLetterTopic || r.cfg.DeadLetterTopic == ""
		if l := byID[owner]; l != nil && known {
			next.remote[place{p.Topic != r.cfg.Topic, p.Partition}] = l
		}
	}
	return next, added, dropped
}

// owner returns the link to the owner of an id's partition. It is nil for this
// member's own partitions and for those in transit, on which the dispatcher has
// the latest word.
func (t *routes) owner(id work.ID) *link { return t.remote[place{id.Redriven, id.Partition}] }

// lacks reports whether the group is known to have no such partition.
func (r *Relay) lacks(t *routes, id work.ID) bool {
	if len(t.view.Members) == 0 || t.owner(id) != nil {
		return false
	}
	topic := r.cfg.Topic
	if id.Redriven {
		if topic = r.cfg.DeadLetterTopic; topic == "" {
			return true
		}
	}
	count, known := t.view.Partitions[topic]
	return known && id.Partition >= count
}

// canHandOver reports whether this pod's workers could keep their leases
// whichever member took over its partitions.
func (t *routes) canHandOver() bool {
	for _, member := range t.view.Members {
		if member.ID == t.view.Self || member.Draining {
			continue
		}
		if !slices.ContainsFunc(t.peers, func(l *link) bool { return l.member.ID == member.ID && l.up.Load() }) {
			return false
		}
	}
	return true
}
