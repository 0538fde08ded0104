// Package fault checks keyfan's promises while sidecars, brokers, peer links and
// workers fail. Workers write down what they saw, and Check reads that history.
package fault

import (
	"fmt"
	"time"
)

// Time is the time since the run began. Workers and faults share one clock.
type Time = time.Duration

// Place names a task.
type Place struct {
	Partition int32
	Offset    int64
}

// Record is what Kafka confirmed to the producer.
type Record struct {
	Place
	Key, Value string
	// Concurrency is that of the key's stream, and 0 for a key of another group.
	Concurrency int
}

// Outcome is how a run ended for its worker.
type Outcome string

// The outcomes.
const (
	Acked    Outcome = "acked"
	Nacked   Outcome = "nacked"
	Released Outcome = "released"
	Refused  Outcome = "refused" // an extend or the ack got lease_lost
	Died     Outcome = "died"
)

// Run is one delivery of a task. The worker cannot see when the owner acted,
// only that it was between a request and its reply.
type Run struct {
	Place
	Key, Value string
	Attempt    int
	Pod        string

	Asked, Got Time // the pull
	// Renewed is when the last call that granted or extended the lease was sent.
	Renewed Time
	// Stopped is when the worker first sent its ack, nack or release, was
	// refused, or died. Answered is when it had the final reply.
	Stopped, Answered Time
	Outcome           Outcome
	// Finished says that the work was done and an ack sent, whatever the reply.
	Finished bool
	Sync     bool
}

func (r Run) String() string {
	ms := func(t Time) Time { return t.Round(time.Millisecond) }
	return fmt.Sprintf("%q %d/%d attempt %d on %s (asked %v, got %v, renewed %v, stopped %v, %s %v, sync %v)",
		r.Key, r.Partition, r.Offset, r.Attempt, r.Pod, ms(r.Asked), ms(r.Got), ms(r.Renewed), ms(r.Stopped), r.Outcome, ms(r.Answered), r.Sync)
}

// Kind is a kind of fault.
type Kind string

// The kinds of fault.
const (
	KillSidecar Kind = "SIGKILL of a sidecar"
	Pause       Kind = "SIGSTOP, within the session"
	Freeze      Kind = "SIGSTOP, past the session"
	Terminate   Kind = "SIGTERM of a sidecar"
	Join        Kind = "a member joins, then drains"
	KillBroker  Kind = "SIGKILL of a broker"
	CutLink     Kind = "peer links cut"
	KillWorker  Kind = "a worker dies"
)

// Fault is one injected fault.
type Fault struct {
	Kind   Kind
	Target string
	// From is just after the fault began, and To when it had been undone.
	From, To Time
	// Crashed lists the partitions whose owner may have lost its memory.
	Crashed []int32
}

// Span is a stretch of time.
type Span struct{ From, To Time }

// History is one whole run of the test, which went on until the group was idle.
type History struct {
	Lease, SessionTimeout time.Duration

	Records []Record
	Runs    []Run
	Faults  []Fault
	// Stalls are when Kafka was seen to wait for the group's leader to finish a
	// rebalance. It refuses commits meanwhile.
	Stalls []Span
}
