package relay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// gatherFor is how long peers have to answer an operator's question.
const gatherFor = 3 * time.Second

// Self reports on this member, without a call to any peer.
func (r *Relay) Self() status.Member {
	self, err := r.cfg.Local.Status(context.Background())
	self.Problems = slices.Clip(self.Problems)
	if err != nil {
		self.Problems = append(self.Problems, err.Error())
	}
	if _, problem := r.port.state(); problem != "" {
		self.Problems = append(self.Problems, problem)
	}
	self.Name = r.cfg.Name
	self.Leases, self.Draining = r.held.count()
	var cut []string
	for _, l := range r.routes.Load().links {
		if reason := l.cut.Load(); reason != nil {
			cut = append(cut, fmt.Sprintf("%s (%v)", l.member.Name, *reason))
		}
	}
	if self.PeersUnreachable = len(cut); len(cut) > 0 && !r.off() {
		if len(cut) > 3 {
			cut = append(cut[:3], fmt.Sprintf("%d more", len(cut)-3))
		}
		self.Problems = append(self.Problems, "peers are cut off: "+strings.Join(cut, ", "))
	}
	return self
}

// reply is one member's answer.
type reply[T any] struct {
	id, name string
	value    T
	err      error
}

// gather asks all other members at once.
func gather[T any](ctx context.Context, r *Relay, ask func(work.Owner, context.Context) (T, error)) []reply[T] {
	ctx, cancel := context.WithTimeout(ctx, gatherFor)
	defer cancel()
	links := r.routes.Load().links
	replies := make([]reply[T], len(links))
	var wg sync.WaitGroup
	for i, l := range links {
		replies[i] = reply[T]{id: l.member.ID, name: l.member.Name}
		if reason := l.cut.Load(); reason != nil {
			replies[i].err = *reason
			continue
		}
		wg.Go(func() {
			// A peer that has yet to learn of this member refuses it for a moment.
			select {
			case <-l.greeted:
			case <-l.life.Done():
			case <-ctx.Done():
			}
			replies[i].value, replies[i].err = ask(l.client, ctx)
		})
	}
	wg.Wait()
	slices.SortStableFunc(replies, func(a, b reply[T]) int { return cmp.Compare(a.name, b.name) })
	return replies
}

// Status reports on every member, this one first.
func (r *Relay) Status(ctx context.Context) status.Group {
	all := status.Group{Group: r.cfg.Group, Topic: r.cfg.Topic, Members: []status.Member{r.Self()}}
	for _, peer := range gather(ctx, r, work.Owner.Status) {
		if peer.err != nil {
			peer.value = status.Member{Name: peer.name, ID: peer.id, Unreachable: peer.err.Error()}
		}
		all.Members = append(all.Members, peer.value)
	}
	all.Streams = []status.Stream{}
	for _, member := range all.Members {
		for _, stream := range member.Streams {
			if i := slices.IndexFunc(all.Streams, func(s status.Stream) bool { return s.Name == stream.Name }); i >= 0 {
				addStream(&all.Streams[i], stream)
			} else {
				all.Streams = append(all.Streams, stream)
			}
		}
	}
	return all
}

func addStream(sum *status.Stream, s status.Stream) {
	sum.Backlog += s.Backlog
	sum.Estimated = sum.Estimated || s.Estimated
	sum.OldestAge = max(sum.OldestAge, s.OldestAge)
	sum.Running += s.Running
	sum.Retrying += s.Retrying
	sum.Demand += s.Demand
	sum.Parked += s.Parked
	sum.MaxAttempt = max(sum.MaxAttempt, s.MaxAttempt)
	sum.Acked += s.Acked
	sum.Nacked += s.Nacked
	sum.Expired += s.Expired
	sum.Released += s.Released
	sum.Dead += s.Dead
	sum.Skipped += s.Skipped
}

// everyone asks this member, whose refusal spares the others, and then its peers.
func everyone[T any](ctx context.Context, r *Relay, ask func(work.Owner, context.Context) (T, error)) (answered []reply[T], missing []string, err error) {
	own, err := ask(r.cfg.Local, ctx)
	if err != nil {
		return nil, nil, err
	}
	answered = []reply[T]{{name: r.cfg.Name, value: own}}
	for _, peer := range gather(ctx, r, ask) {
		if peer.err != nil {
			missing = append(missing, peer.name)
		} else {
			answered = append(answered, peer)
		}
	}
	return answered, missing, nil
}

// Keys lists the group's worst keys, worst first.
func (r *Relay) Keys(ctx context.Context, query status.KeyQuery) (keys []status.Key, missing []string, err error) {
	answered, missing, err := everyone(ctx, r, func(o work.Owner, ctx context.Context) ([]status.Key, error) {
		return o.Keys(ctx, query)
	})
	for _, member := range answered {
		for _, key := range member.value {
			key.Owner = member.name
			keys = append(keys, key)
		}
	}
	slices.SortStableFunc(keys, func(a, b status.Key) int { return cmp.Compare(b.Age, a.Age) })
	if query.Limit > 0 && len(keys) > query.Limit {
		keys = keys[:query.Limit]
	}
	return keys, missing, err
}

// Retry ends the backoff of the selected tasks, whoever owns them.
func (r *Relay) Retry(ctx context.Context, sel status.Selection) (status.Affected, []string, error) {
	return total(everyone(ctx, r, func(o work.Owner, ctx context.Context) (status.Affected, error) { return o.Retry(ctx, sel) }))
}

// Skip drops or dead-letters the selected tasks, whoever owns them.
func (r *Relay) Skip(ctx context.Context, sel status.Selection) (status.Affected, []string, error) {
	return total(everyone(ctx, r, func(o work.Owner, ctx context.Context) (status.Affected, error) { return o.Skip(ctx, sel) }))
}

func total(answered []reply[status.Affected], missing []string, err error) (status.Affected, []string, error) {
	var sum status.Affected
	for _, member := range answered {
		sum.Tasks += member.value.Tasks
		sum.Running += member.value.Running
		sum.Estimated = sum.Estimated || member.value.Estimated
	}
	return sum, missing, err
}
