package dispatch

import (
	"time"

	"github.com/keyfan/keyfan/filter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
)

// warnEvery is the least time between a partition's warnings of unknown times.
const warnEvery = time.Hour

// StopAt ends the scan before an offset, and before the first matching record of
// a known time at or after one in Unix milliseconds.
func (p *Partition) StopAt(offset, timestamp int64) {
	p.change(func() {
		p.stop, p.stopStamp = min(p.stop, offset), timestamp
		p.noteStop()
	})
}

// beforeStop returns the matches that the scan may take, and moves the stop to the first other one.
func (p *Partition) beforeStop(matches []batch.Match) []batch.Match {
	for i := range matches {
		if m := &matches[i]; m.Offset >= p.stop || m.Timestamp >= p.stopStamp && filter.KnownTime(m.Timestamp) {
			p.stop = min(p.stop, m.Offset)
			return matches[:i]
		}
	}
	return matches
}

func (p *Partition) noteStop() {
	if !p.atStop && p.ledger.Frontier >= p.stop {
		p.atStop = true
		p.Log.Info("the scan has reached --until, and reads no further", "offset", p.ledger.Frontier)
	}
}

// noteArrival precedes the next tasks of a scan.
func (p *Partition) noteArrival(now time.Time, matches []batch.Match) {
	if len(matches) == 0 {
		return
	}
	p.ledger.NoteArrival(now, p.ledger.Frontier)
	if now.Before(p.warnAt) {
		return
	}
	for i := range matches {
		if filter.KnownTime(matches[i].Timestamp) {
			continue
		}
		p.warnAt = now.Add(warnEvery)
		p.Log.Warn("a task has no usable timestamp, so its age counts from now and no bound on time rules it out: "+
			"have its producer send milliseconds, or set message.timestamp.type=LogAppendTime on the topic",
			"offset", matches[i].Offset, "timestamp", matches[i].Timestamp)
		return
	}
}
