package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/proxy/internal/buffer"
	"github.com/keyfan/keyfan/proxy/internal/spill"
)

const (
	// A disk that takes slowDisk for one batch of jobs gets nothing more to write,
	// and after stuckDisk nothing waits for it to read either.
	slowDisk  = 2 * time.Second
	stuckDisk = 10 * time.Second
	// diskRest is how long nothing is spilled after a failure.
	diskRest = time.Minute
	// While tasks are wanted from the spill and there is no room for them, the buffer
	// is asked again after firstRetry, and then ever less often.
	firstRetry = time.Millisecond
	lastRetry  = 250 * time.Millisecond
)

var errSlowDisk = errors.New("the disk is too slow")

// Spill is what the dispatcher needs of a spill.File.
type Spill interface {
	Limit() int64
	Write(items ...[][]byte) ([]*spill.Ref, error)
	Read(*spill.Ref) ([]byte, error)
	Free(*spill.Ref)
}

// disk is the spill's file, and how it is doing.
type disk struct {
	file   Spill         // nil for none
	wanted chan struct{} // holds one signal that the buffer has jobs

	// The rest is guarded by the dispatcher's lock.
	progress  chan struct{} // closed and replaced whenever tasks may have left memory
	busySince time.Time     // zero while no batch is under way
	restUntil time.Time     // zero while it takes tasks
	problem   error         // the last failure, until a write succeeds again
	failures  int64
}

func (d *Dispatcher) runDisk(ctx context.Context) {
	for retry := firstRetry; ctx.Err() == nil; {
		unused, jobs, unserved := d.takeJobs()
		for _, ref := range unused {
			d.disk.file.Free(refOf(ref))
		}
		if len(unused)+len(jobs) > 0 {
			d.finishJobs(jobs, do(d.disk.file, jobs))
			retry = firstRetry
			continue
		}
		var again <-chan time.Time
		if unserved {
			again, retry = time.After(retry), min(2*retry, lastRetry)
		}
		select {
		case <-d.disk.wanted:
		case <-again:
		case <-ctx.Done():
		}
	}
}

func refOf(ref any) *spill.Ref {
	r, _ := ref.(*spill.Ref)
	return r
}

// do marks the jobs that fail, and returns the last failure.
func do(file Spill, jobs []buffer.Job) (failure error) {
	var (
		writes []*buffer.Job
		items  [][][]byte
	)
	for i := range jobs {
		j := &jobs[i]
		pieces, err := gather(file, j)
		switch {
		case err != nil:
			j.Failed, failure = true, err
		case j.Write:
			if old := refOf(j.Ref); old != nil {
				file.Free(old)
			}
			j.Ref, writes, items = nil, append(writes, j), append(items, pieces)
		case len(pieces) == 1 && j.Ref != nil:
			j.Data = pieces[0]
		default:
			j.Data = slices.Concat(pieces...)
		}
	}
	if len(writes) == 0 {
		return failure
	}
	refs, err := file.Write(items...)
	for i, j := range writes {
		if j.Failed = err != nil; err == nil {
			j.Ref = refs[i]
		}
	}
	return cmp.Or(err, failure)
}

// gather returns all of a job's data.
func gather(file Spill, j *buffer.Job) ([][]byte, error) {
	if j.Ref == nil {
		return j.Pieces, nil
	}
	written, err := file.Read(refOf(j.Ref))
	return append([][]byte{written}, j.Pieces...), err
}

func (d *Dispatcher) takeJobs() (unused []any, jobs []buffer.Job, unserved bool) {
	now := d.lock()
	defer d.unlock(now)
	if unused, jobs, unserved = d.buffer.TakeJobs(now); len(unused)+len(jobs) > 0 {
		d.disk.busySince = now
	} else {
		d.announceProgress() // what was to be written may have been dropped
	}
	return unused, jobs, unserved
}

func (d *Dispatcher) finishJobs(jobs []buffer.Job, failure error) {
	now := d.lock()
	defer d.unlock(now)
	d.disk.busySince = time.Time{}
	d.buffer.Finish(jobs)
	switch wrote := slices.ContainsFunc(jobs, func(j buffer.Job) bool { return j.Write }); {
	case failure != nil:
		d.diskFailed(now, failure, false)
	case wrote && d.disk.problem != nil && d.disk.restUntil.IsZero():
		d.disk.problem = nil
		d.cfg.Log.Info("the spill works again")
	}
	d.announceProgress()
}

func (d *Dispatcher) announceProgress() {
	close(d.disk.progress)
	d.disk.progress = make(chan struct{})
}

// watchDisk gives up on a disk that does not answer, and tries again one that has rested.
func (d *Dispatcher) watchDisk(now time.Time) {
	k := &d.disk
	switch busy := now.Sub(k.busySince); {
	case !k.busySince.IsZero() && busy > slowDisk:
		d.diskFailed(now, errSlowDisk, busy > stuckDisk)
		d.announceProgress()
	case !k.restUntil.IsZero() && now.After(k.restUntil):
		k.restUntil = time.Time{}
		d.buffer.SetSpillLimit(k.file.Limit())
		d.recheck()
	}
}

func (d *Dispatcher) diskFailed(now time.Time, cause error, stuck bool) {
	k := &d.disk
	if k.restUntil.IsZero() {
		k.failures++
	}
	if k.problem == nil {
		d.cfg.Log.Warn("the spill failed, so waiting tasks stay in Kafka and are read again; nothing is lost. "+
			"Check the disk of --spill-dir", "error", cause, "next_try", diskRest)
	}
	k.problem, k.restUntil = cause, now.Add(diskRest)
	d.buffer.SetSpillLimit(0)
	d.buffer.AbandonSpill(stuck)
}

func (d *Dispatcher) describeSpill(m *status.Member) {
	if k := &d.disk; k.file != nil {
		m.SpillBytes, m.SpillLimit, m.SpillFailures = d.buffer.Spilled(), k.file.Limit(), k.failures
		if k.problem != nil {
			m.SpillProblem = k.problem.Error()
		}
	}
}
