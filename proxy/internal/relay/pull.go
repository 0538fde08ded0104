package relay

import (
	"context"
	"errors"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

const (
	// goneEvery is how often a waiting pull checks that its worker is there. This
	// only ends the pull: each take checks too.
	goneEvery = time.Second
	// probeFor is how long peers have to say whether they have work, for a pull
	// whose wait is shorter than that.
	probeFor = 500 * time.Millisecond
	// patience is how long a claim may keep a pull from this member's own tasks,
	// and claimFor how long it may take when there are none.
	patience = 250 * time.Millisecond
	claimFor = 5 * time.Second
)

// What ends a pull without a task.
var (
	errDraining = errors.New("draining")
	errGone     = errors.New("the worker has gone")
)

// puller is one pull in progress.
type puller struct {
	*Relay
	work.Pull
	scout *scout // nil until the pull has met a peer
}

// Pull returns the tasks of the first owner in turn that has some, and nothing
// after p.Wait. A peer is asked only after word that it has work.
func (r *Relay) Pull(ctx context.Context, p work.Pull) (tasks []work.Task, draining bool, err error) {
	p.Holder = r.cfg.Name
	pull := puller{Relay: r, Pull: p}
	if tasks, err = pull.round(ctx); len(tasks) == 0 && err == nil {
		tasks, err = pull.wait(ctx)
	}
	if pull.scout != nil {
		pull.scout.leave()
	}
	if draining = errors.Is(err, errDraining); draining || errors.Is(err, errGone) {
		err = nil
	}
	return tasks, draining, err
}

func (p *puller) gone() bool { return p.Gone != nil && p.Gone() }

// round asks the owner whose turn it is, then this member, then the other peers
// that have given word.
func (p *puller) round(ctx context.Context) ([]work.Task, error) {
	if p.scout == nil {
		if len(p.routes.Load().peers) == 0 {
			return p.take(ctx, nil)
		}
		p.scout = p.scouts.join(p.Want)
	}
	if first := p.scout.next(p.Relay); first != nil {
		if tasks, err := p.take(ctx, first); len(tasks) > 0 || err != nil {
			return tasks, err
		}
	}
	tasks, err := p.take(ctx, nil)
	for range p.routes.Load().peers {
		if len(tasks) > 0 || err != nil {
			break
		}
		l := p.scout.anyPeer(p.Relay)
		if l == nil {
			break
		}
		tasks, err = p.take(ctx, l)
	}
	return tasks, err
}

// take leases from one owner: this member if l is nil.
func (p *puller) take(ctx context.Context, l *lead) (tasks []work.Task, err error) {
	if p.gone() {
		return nil, errGone
	}
	if !p.held.beginTake() {
		return nil, errDraining
	}
	if l == nil {
		tasks, err = p.cfg.Local.Take(ctx, p.Take)
	} else {
		tasks, err = p.claim(ctx, l)
	}
	p.held.endCall(tasks)
	return tasks, err
}

// claim takes from a peer. A peer that fails is one that has nothing.
func (p *puller) claim(ctx context.Context, l *lead) ([]work.Task, error) {
	began := time.Now()
	call, cancel := context.WithTimeout(ctx, claimFor)
	defer cancel()
	relay, scout := p.Relay, p.scout
	slow := time.AfterFunc(patience, func() { relay.cutShort(call, cancel, scout, l) })
	tasks, err := l.client.Take(call, p.Take)
	slow.Stop()
	if err != nil && ctx.Err() == nil {
		wake.Signal(l.doubt)
	}
	size := 0
	for i := range tasks {
		size += len(tasks[i].Key) + len(tasks[i].Value) + len(tasks[i].Headers)
	}
	scout.claimed(l, len(tasks) > 0, len(tasks) >= p.Max || len(tasks) > 0 && size >= p.MaxBytes)
	if len(tasks) == 0 {
		return nil, ctx.Err()
	}
	// Past the timeout this process was frozen, and the leases may be another's.
	gone := p.gone()
	if !gone && ctx.Err() == nil && time.Since(began) < claimFor {
		return tasks, nil
	}
	ids := make([]work.ID, len(tasks))
	for i := range tasks {
		ids[i] = tasks[i].ID
	}
	p.giveBack(ids)
	if gone {
		return nil, errGone
	}
	return nil, ctx.Err()
}

// cutShort keeps other pulls away from a peer that is slow to answer a claim,
// and cancels the claim if its pull has anything better to do.
func (r *Relay) cutShort(claim context.Context, cancel func(), s *scout, l *lead) {
	s.claimed(l, false, false)
	ready, stop := r.cfg.Local.Watch(s.want)
	defer stop()
	_, drained := r.held.drain()
	select {
	case <-ready:
	case <-drained:
	case <-claim.Done():
	}
	cancel()
}

// wait is the rest of a pull that found nothing ready.
func (p *puller) wait(ctx context.Context) ([]work.Task, error) {
	deadline := time.Now().Add(p.Wait)
	// probed is set while a short pull stays for the peers' answers.
	var probed <-chan struct{}
	if p.scout != nil && p.Wait < probeFor {
		probing, cancel := context.WithTimeout(ctx, probeFor)
		defer cancel()
		probed = p.scout.probe(probing)
	} else if p.Wait <= 0 {
		return nil, nil
	}
	timer := time.NewTimer(goneEvery)
	defer timer.Stop()
	for probed != nil || time.Now().Before(deadline) {
		tasks, err := p.watch(ctx, timer, deadline, &probed)
		if len(tasks) == 0 && err == nil {
			tasks, err = p.round(ctx)
		}
		if len(tasks) > 0 || err != nil {
			return tasks, err
		}
	}
	return nil, nil
}

// watch waits for this member's own tasks. It returns nothing when it is time
// for another round, having given up its place among the dispatcher's watchers,
// which a pull must not keep while it talks to a peer.
func (p *puller) watch(ctx context.Context, timer *time.Timer, deadline time.Time, probed *<-chan struct{}) ([]work.Task, error) {
	t := p.routes.Load()
	var word <-chan struct{}
	if p.scout != nil {
		if word = p.scout.word; !p.scout.follows(t) {
			return nil, nil
		}
	} else if len(t.peers) > 0 {
		return nil, nil
	}
	ready, stop := p.cfg.Local.Watch(p.Want)
	defer stop()
	_, drained := p.held.drain()
	for {
		left := time.Until(deadline)
		if *probed != nil {
			left = goneEvery
		} else if left <= 0 {
			return nil, nil
		}
		// All waiting pulls check at the same moments, so an idle process wakes seldom.
		timer.Reset(min(left, goneEvery-time.Duration(time.Now().UnixNano())%goneEvery))
		select {
		case <-ready:
			if tasks, err := p.take(ctx, nil); len(tasks) > 0 || err != nil {
				return tasks, err
			}
		case <-timer.C:
			if p.gone() {
				return nil, errGone
			}
		case <-*probed:
			*probed = nil
			return nil, nil
		case <-word:
			return nil, nil
		case <-t.replaced:
			return nil, nil
		case <-drained:
			return nil, errDraining
		case <-p.life.Done():
			return nil, errDraining
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
