package reader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
)

// A leader that is told this member's rack may answer with a replica there, in
// place of records. Its choice depends on the offset, so each kind of read has
// its own. Questions about a log's ends and epochs always go to the leader.
const (
	// replicaFor is how long a replica is used before the leader is asked again.
	replicaFor = 5 * time.Minute
	// After a failure the leader may well name the same replica, so for a while it
	// is not told the rack: briefly after an error code, which is usually about lag.
	leaderAfterCode    = time.Second
	leaderAfterFailure = 30 * time.Second
)

// follows reports whether this broker is not the target's leader.
func (b *broker) follows(t *target) bool { return b.id != t.route.Leader }

// rackFor is the rack to send with a fetch. It is one for all targets.
func (b *broker) rackFor(targets []target) string {
	if b.cfg.Rack == "" {
		return ""
	}
	now := time.Now()
	for i := range targets {
		if t := &targets[i]; !b.follows(t) && now.Before(t.planned.until) {
			return ""
		}
	}
	return b.cfg.Rack
}

// chooseReplica decides from a sound reply where a target is read next.
func (b *broker) chooseReplica(t *target) {
	next, until := t.reply.PreferredReadReplica, time.Time{}
	switch {
	case b.follows(t):
		if time.Now().Before(t.planned.until) {
			return
		}
		next = t.route.Leader
	case !t.rackSent:
		return
	case next < 0 || next == b.id:
		b.checkNotOffered(t)
		return
	default:
		b.rackCheck.settled.Store(true)
		until = time.Now().Add(replicaFor)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current(t) {
		t.state().until = until
		b.direct(t.part, t.read, next)
	}
}

// returnToLeader follows a failed read from a replica. It needs b.mu.
func (b *broker) returnToLeader(t *target, err error) {
	stay := leaderAfterFailure
	if errors.As(err, new(wire.Error)) && t.reply != nil {
		stay = leaderAfterCode
	}
	t.state().until = time.Now().Add(stay)
	b.direct(t.part, t.read, t.route.Leader)
}

// warnOfReplica logs a failed fetch, if some of its targets will go back to their leaders.
func (b *broker) warnOfReplica(ctx context.Context, targets []target, err error) {
	if ctx.Err() == nil && slices.ContainsFunc(targets, func(t target) bool { return b.follows(&t) }) {
		b.cfg.Log.Warn("a replica in this rack cannot be read, so its partitions are read from their leaders for now", "broker", b.id, "error", err)
	}
}

// movedBy reports whether a route has another leader, or shows that a replica
// being read has fallen behind: that one would answer, but with nothing new. It
// needs Reader.mu.
func (p *part) movedBy(route wire.Partition) bool {
	return route.Leader != p.route.Leader || route.Epoch != p.route.Epoch || slices.ContainsFunc(p.reads[:], func(s readState) bool {
		return s.broker != route.Leader && slices.Contains(p.route.InSync, s.broker) && !slices.Contains(route.InSync, s.broker)
	})
}
