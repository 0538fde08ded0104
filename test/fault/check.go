package fault

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// commitWindow is the commit interval of 1 s, and time for a commit to land
	// on a busy machine.
	commitWindow = 3 * time.Second
	// rejoin is the time that a group is allowed for a rebalance.
	rejoin = 4 * time.Second
)

// Breach is a way to break a promise.
type Breach string

// The breaches.
const (
	Lost    Breach = "lost task"
	Foreign Breach = "foreign key"
	Order   Breach = "order violation"
	Overlap Breach = "overlapping runs"
	Repeat  Breach = "repeat"
)

// Violation is one broken promise.
type Violation struct {
	Breach Breach
	Detail string
}

// Report is the verdict on a history.
type Report struct {
	Violations []Violation
	// Tasks counts the group's records.
	Tasks int
	// Allowed counts the repeats and overlaps that the promises allow, by cause.
	Allowed map[string]int
}

type checker struct {
	History
	Report
	records map[Place]Record
	runs    map[Place][]Run // in order of arrival
}

// Check reports every broken promise in a history.
func Check(h History) Report {
	c := checker{History: h, records: map[Place]Record{}, runs: map[Place][]Run{}}
	c.Allowed = map[string]int{}
	c.Records = slices.SortedFunc(slices.Values(h.Records), func(a, b Record) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, record := range c.Records {
		c.records[record.Place] = record
	}
	byKey := map[string][]Run{}
	for _, run := range slices.SortedFunc(slices.Values(h.Runs), func(a, b Run) int { return cmp.Compare(a.Got, b.Got) }) {
		if record := c.records[run.Place]; record.Concurrency == 0 || record.Key != run.Key || record.Value != run.Value {
			c.report(Foreign, "%v with value %q, where Kafka has %+v", run, run.Value, record)
			continue
		}
		c.runs[run.Place] = append(c.runs[run.Place], run)
		byKey[run.Key] = append(byKey[run.Key], run)
	}
	previous := map[string]Record{}
	for _, record := range c.Records {
		if record.Concurrency == 0 {
			continue
		}
		c.Tasks++
		c.checkFinished(record)
		c.checkRepeats(c.runs[record.Place])
		if before, ok := previous[record.Key]; ok && record.Concurrency == 1 {
			c.checkOrder(before, record)
		}
		previous[record.Key] = record
	}
	for _, runs := range byKey {
		c.checkOverlaps(runs)
	}
	return c.Report
}

func (c *checker) report(breach Breach, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{breach, fmt.Sprintf(format, args...)})
}

func (c *checker) checkFinished(record Record) {
	runs := c.runs[record.Place]
	if !slices.ContainsFunc(runs, func(r Run) bool { return r.Outcome == Acked }) {
		c.report(Lost, "%+v was never acked; its runs: %v", record, runs)
	}
}

// checkOrder requires that a task first came after its key's previous one was done.
func (c *checker) checkOrder(before, record Record) {
	runs := c.runs[record.Place]
	if len(runs) > 0 && !slices.ContainsFunc(c.runs[before.Place], func(r Run) bool { return r.Finished && r.Stopped <= runs[0].Got }) {
		c.report(Order, "%v came before offset %d was done: %v", runs[0], before.Offset, c.runs[before.Place])
	}
}

// checkRepeats requires a reason for each delivery of a task but the first.
func (c *checker) checkRepeats(runs []Run) {
	runs = slices.DeleteFunc(slices.Clone(runs), c.heldUp)
	for i := 1; i < len(runs); i++ {
		if cause := c.causeOfRepeat(runs[i-1], runs[i]); cause != "" {
			c.Allowed["repeat: "+cause]++
		} else {
			c.report(Repeat, "%v after %v", runs[i], runs[i-1])
		}
	}
}

func (c *checker) causeOfRepeat(before, again Run) string {
	switch before.Outcome {
	case Nacked, Released:
		return "the worker gave the task back"
	case Died:
		return "the worker died"
	case Acked:
		if !before.Sync && c.uncommitted(before.Partition, before.Stopped, before.Answered) {
			return "acked just before its owner crashed"
		}
	}
	// Until its ack is answered, a task is still running.
	running := before.Outcome == Refused || before.Answered > again.Got
	if running && c.uncommitted(before.Partition, before.Asked, before.Got) {
		return "handed out just before its owner crashed"
	}
	// An ack that comes this late can still get 200, from an owner that only
	// knows the task to be finished.
	if expiry := before.Renewed + c.Lease; before.Answered >= expiry && c.troubled(before.Renewed+rejoin, expiry) {
		return "faults outlasted the lease"
	}
	return ""
}

// heldUp reports whether a delivery may have been out of date on arrival,
// because a sidecar stood still with it in hand.
func (c *checker) heldUp(r Run) bool {
	return r.Got-r.Asked >= c.Lease || slices.ContainsFunc(c.Faults, func(f Fault) bool {
		return f.Kind == Freeze && r.Asked <= f.From && r.Got >= f.From+c.SessionTimeout/2
	})
}

// checkOverlaps requires that a task has one worker at a time, and a key no more
// than its concurrency. A run counts while its worker is sure of the lease; that
// of a dead worker counts until the lease ends.
func (c *checker) checkOverlaps(runs []Run) {
	limit := c.records[runs[0].Place].Concurrency
	var open []Run
	crowds := func(run Run, others []Run) bool {
		return len(others) >= limit || slices.ContainsFunc(others, func(r Run) bool { return r.Place == run.Place })
	}
	for _, run := range runs {
		open = slices.DeleteFunc(open, func(r Run) bool {
			return r.Renewed+c.Lease <= run.Got || r.Outcome != Died && r.Stopped <= run.Got
		})
		if c.heldUp(run) {
			continue
		}
		if crowds(run, open) {
			known := slices.DeleteFunc(slices.Clone(open), func(r Run) bool { return c.uncommitted(r.Partition, r.Asked, r.Got) })
			if crowds(run, known) {
				c.report(Overlap, "%v during %v", run, known)
			} else {
				c.Allowed["overlap: handed out just before its owner crashed"]++
			}
		}
		open = append(open, run)
	}
}

// uncommitted reports whether the partition's owner may have crashed before it
// could commit what it did at some time between sent and answered.
func (c *checker) uncommitted(partition int32, sent, answered Time) bool {
	return slices.ContainsFunc(c.Faults, func(crash Fault) bool {
		if !slices.Contains(crash.Crashed, partition) || sent > crash.From {
			return false
		}
		// No commit lands while the owner stands still, the coordinator is down, or
		// a rebalance waits for a leader that has crashed.
		since := crash.From - commitWindow
		for _, stall := range c.Stalls {
			if stall.From < crash.From && stall.To > since && c.followsCrash(stall, crash) {
				since = min(since, stall.From-commitWindow)
			}
		}
		for _, f := range slices.Backward(c.Faults) {
			if (f.Kind == KillBroker || f.Kind == Pause && f.Target == crash.Target) && f.From < crash.From && f.To > since {
				since = min(since, f.From-commitWindow)
			}
		}
		return answered >= since
	})
}

// followsCrash reports whether a member that crashed, other than in the given
// crash, may have been the leader that a stall waited for.
func (c *checker) followsCrash(stall Span, other Fault) bool {
	return slices.ContainsFunc(c.Faults, func(f Fault) bool {
		return (f.Kind == KillSidecar || f.Kind == Freeze) && f.From < other.From && stall.From <= f.From+2*c.SessionTimeout
	})
}

// troubled reports whether faults that can keep a worker from an owner, and the
// group's recovery from them, fill the whole of a span.
func (c *checker) troubled(from, to Time) bool {
	for _, f := range slices.SortedFunc(slices.Values(c.Faults), func(a, b Fault) int { return cmp.Compare(a.From, b.From) }) {
		switch {
		case f.From > from || f.Kind == KillWorker || f.Kind == Join:
		case f.Kind == KillSidecar:
			from = max(from, max(f.To, f.From+c.SessionTimeout)+rejoin)
		default:
			from = max(from, f.To+rejoin)
		}
	}
	return from >= to
}
