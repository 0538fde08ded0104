package buffer

import (
	"slices"

	"github.com/keyfan/keyfan/proxy/internal/block"
)

// Job is one extent for the disk. Its data is that of Ref, if there is one, followed by Pieces.
type Job struct {
	Ref    any
	Pieces [][]byte
	// Write asks to store the data: free the old Ref, and set the new one or nil.
	// Otherwise, set Data. A job with no data needs nothing of the disk.
	Write  bool
	Data   []byte
	Failed bool

	extent *block.Extent
	back   *cursor // in place of an extent: load the tasks that wait behind none
}

// WantsDisk reports whether something has happened that TakeJobs should see.
func (b *Buffer) WantsDisk() bool {
	return b.newlyHungry || len(b.store.Unwritten)+len(b.store.Unused) > 0
}

// TakeJobs returns what the disk should do next, in order: free the unused Refs, then
// do the jobs. Give them to Finish before taking more. With unserved, some tasks are
// wanted and there is no room for them yet.
func (b *Buffer) TakeJobs() (unused []any, jobs []Job, unserved bool) {
	var reading int64
	hungry, short := slices.Collect(b.hungry.All()), false
	for _, stalled := range []bool{true, false} {
		for _, c := range hungry {
			if c.stalled == stalled && reading < diskBatch {
				short = short || stalled && !b.mayLoad(c, 0)
				jobs, reading = b.readAhead(c, jobs, reading)
			}
		}
	}
	if short && b.store.Writing == 0 {
		b.Shed()
	}
	b.newlyHungry = false
	var writing int64
	for len(b.store.Unwritten) > 0 && writing < diskBatch {
		e := b.store.Unwritten[0]
		b.store.Unwritten[0], b.store.Unwritten = nil, b.store.Unwritten[1:]
		if e.Pieces != nil && !e.Busy {
			jobs, writing = append(jobs, begin(e, true)), writing+pagesFor(e.Bytes())
		}
	}
	unused, b.store.Unused = b.store.Unused, nil
	return unused, jobs, b.hungry.Len() > 0
}

func begin(e *block.Extent, write bool) Job {
	e.Busy = true
	return Job{Ref: e.Ref, Pieces: e.Pieces, Write: write, extent: e}
}

// readAhead adds the jobs that load what a cursor lacks, as far as there is room.
func (b *Buffer) readAhead(c *cursor, jobs []Job, reading int64) ([]Job, int64) {
	hunger, o := b.hunger(c)
	extents, lacks := c.list.Extents(), b.allowance()/lowParts-c.list.Bytes()
	if o != nil {
		extents = []*block.Extent{o.Extent}
	}
	if hunger != notDue && len(extents) == 0 && (c.lane != nil || b.freeForLanes(c.stream) > 0) {
		jobs = append(jobs, Job{back: c}) // it is in memory already
	}
	for i, e := range extents {
		if hunger == notDue || reading >= diskBatch || !b.mayLoad(c, reading) || i > 0 && (lacks <= 0 || c.lane == nil) {
			break
		}
		jobs, reading, lacks = append(jobs, begin(e, false)), reading+e.Bytes(), lacks-e.Bytes()
	}
	return jobs, reading
}

func (b *Buffer) mayLoad(c *cursor, reading int64) bool {
	return b.free(c.stream, b.limit) > reading && (c.lane != nil || b.freeForLanes(c.stream) > 0)
}

// Finish takes in what the disk has done. The tasks of a job that failed are parked in Kafka.
func (b *Buffer) Finish(jobs []Job) {
	for i := range jobs {
		j, e := &jobs[i], jobs[i].extent
		if e == nil {
			j.back.loadBack()
			continue
		}
		if j.Write {
			e.Written(j.Ref)
		} else {
			e.Read()
		}
		switch c, _ := e.Owner.(*cursor); {
		case e.Dropped:
		case j.Failed:
			c.abandon(e)
		case !j.Write:
			c.unspill(e, j.Data)
		}
	}
}
