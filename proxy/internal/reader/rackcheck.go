package reader

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyfan/keyfan/internal/wake"
)

// rackCheck finds out whether Config.Rack can have any effect, and warns once if not.
type rackCheck struct {
	begin   sync.Once
	racks   atomic.Pointer[map[int32]string] // by broker; nil until known
	settled atomic.Bool                      // a replica has been offered, or the warning given
}

// beginRackCheck has the brokers' racks looked up, the first time.
func (r *Reader) beginRackCheck() {
	if r.cfg.Rack != "" && r.ctx.Err() == nil {
		r.rackCheck.begin.Do(func() { r.loops.Go(r.lookUpRacks) })
	}
}

func (r *Reader) lookUpRacks() {
	cluster, err := r.cfg.Control.Cluster(r.ctx)
	for err != nil {
		if !wake.After(r.ctx, time.Second) {
			return
		}
		cluster, err = r.cfg.Control.Cluster(r.ctx)
	}
	r.rackCheck.racks.Store(&cluster.Racks)
	if racks := slices.Compact(slices.Sorted(maps.Values(cluster.Racks))); !slices.Contains(racks, r.cfg.Rack) {
		r.cfg.Log.Warn("no live broker is in this rack, so the leaders are read: --rack must equal the broker.rack of some broker",
			"rack", r.cfg.Rack, "racks", racks)
	}
}

// checkNotOffered is given a target whose leader was told the rack, and named no replica.
func (b *broker) checkNotOffered(t *target) {
	racks := b.rackCheck.racks.Load()
	if racks == nil || t.whole == 0 || b.rackCheck.settled.Load() {
		return
	}
	near := func(id int32) bool { return (*racks)[id] == b.cfg.Rack }
	if !near(b.id) && slices.ContainsFunc(t.route.InSync, near) && !b.rackCheck.settled.Swap(true) {
		b.cfg.Log.Warn("a leader in another rack sends records although a replica in this rack is in sync: "+
			"set the brokers' replica.selector.class to org.apache.kafka.common.replica.RackAwareReplicaSelector",
			"rack", b.cfg.Rack, "leader", b.id, "topic", t.Topic, "partition", t.Index)
	}
}
