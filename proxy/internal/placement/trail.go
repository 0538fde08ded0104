package placement

import (
	"time"

	"github.com/keyfan/keyfan/internal/status"
)

// marksPerTrail bounds the marks that are kept, to about twice as many.
const marksPerTrail = 16

// trail is how the frontier of an unread partition follows its end.
type trail struct {
	checked   int64 // exclusive: where the spot reads have got to
	confirmed int64 // exclusive: where the last got to that was evidence
	marks     []Mark
	// Since when the end has been past each of the two without relief; zero if it is not.
	uncheckedSince, unconfirmedSince time.Time

	tried      time.Time // when the last spot read ended
	restsSince time.Time // or the last that failed, or took the newest offsets
	spotBytes  float64   // of the last that did not fail; 0 before it
	offsetSize float64   // the bytes of an offset in that one
}

// Mark is where a spot read that was evidence ended.
type Mark struct {
	Offset int64 // exclusive
	Epoch  int32 // of the batch before it
	at     time.Time
}

// follow notes that the end may have moved. away is how long ago that was last looked at.
func (p *Partition) follow(now time.Time, away time.Duration) {
	length := p.topic.cfg.Trail
	p.checked, p.confirmed = max(p.checked, p.frontier), max(p.confirmed, p.frontier)
	if away > length/2 {
		// A mark waits so that an alarm has time to come, and none could meanwhile.
		p.unconfirmedSince = time.Time{}
		for i := range p.marks {
			p.marks[i].at = now
		}
	}
	p.uncheckedSince = since(p.uncheckedSince, now, p.end > p.checked)
	p.unconfirmedSince = since(p.unconfirmedSince, now, p.end > p.confirmed)
	if !p.unconfirmedSince.IsZero() && now.Sub(p.unconfirmedSince) >= length {
		p.scanAgain(status.PlacementUnsampled)
	}
}

// since is the time from which a condition has held, or zero.
func since(began, now time.Time, holds bool) time.Time {
	switch {
	case !holds:
		return time.Time{}
	case began.IsZero():
		return now
	}
	return began
}

func (p *Partition) confirm(m Mark) {
	p.confirmed, p.unconfirmedSince = m.Offset, since(time.Time{}, m.at, p.end > m.Offset)
	if n := len(p.marks); n >= 2 && p.marks[n-1].at.Sub(p.marks[n-2].at) < p.topic.cfg.Trail/marksPerTrail {
		p.marks = p.marks[:n-1]
	}
	p.marks = append(p.marks, m)
}

// Pass returns where the frontier is to move without a scan, if anywhere. Call
// it only just after Resize, Hear and Observe have been told all that is new.
func (p *Partition) Pass(now time.Time) (to Mark, ok bool) {
	for len(p.marks) > 0 && now.Sub(p.marks[0].at) >= p.topic.cfg.Trail {
		to, p.marks = p.marks[0], p.marks[1:]
	}
	ok = to.Offset > p.frontier
	p.frontier = max(p.frontier, to.Offset)
	return to, ok
}
