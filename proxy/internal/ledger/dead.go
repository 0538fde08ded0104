package ledger

import "github.com/keyfan/keyfan/internal/kafka/batch"

// Dead is a task for the dead-letter topic.
type Dead struct {
	batch.Record
	Attempts int
	Reason   string
}

// HasDead reports whether TakeDead would find a task.
func (l *Ledger) HasDead() bool { return l.dying.Len() > 0 }

// TakeDead hands a dying task to the writer, who must answer with Written.
func (l *Ledger) TakeDead() (Dead, bool) {
	if !l.HasDead() {
		return Dead{}, false
	}
	o := l.dying.items[0]
	o.writing = true
	l.dying.set(o, false)
	return Dead{o.record(), int(o.attempts), o.reason}, true
}

// Written finishes a task that the dead-letter topic has, or with ok false
// keeps it for another try.
func (l *Ledger) Written(offset int64, ok bool) {
	o := l.open[offset]
	if o == nil || !o.writing {
		return
	}
	if o.writing = false; ok {
		l.buffer.Outcomes[o.lane.stream.index].Dead++
		l.finish(o)
	} else {
		l.dying.set(o, true)
	}
	l.update(o.lane)
}
