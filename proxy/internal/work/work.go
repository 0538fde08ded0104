// Package work is the vocabulary that the worker API, the relay and the owner
// of a partition share: tasks, their ids, and what can be asked about them.
package work

import (
	"context"
	"errors"
	"time"

	"github.com/keyfan/keyfan/internal/status"
)

// Task is a leased task. Its bytes are shared with the ledger: read them only.
type Task struct {
	ID        ID
	Stream    string
	Topic     string
	Partition int32
	Offset    int64
	Timestamp int64  // Unix milliseconds
	Key       []byte // nil where Kafka has null
	Value     []byte // nil where Kafka has null
	Headers   []byte // as Kafka encodes them; walk them with batch.Headers
	Lease     time.Duration
}

// Want narrows a pull.
type Want struct {
	Stream string // empty for any
	Key    []byte // nil for any
}

// Take asks an owner for the tasks that are ready now.
type Take struct {
	Want
	Max int
	// MaxBytes ends the reply once its records reach this size.
	MaxBytes int
	Lease    time.Duration // 0 for the stream's own
	Holder   string        // the pod whose worker asks
}

// Verb is what a worker says about a lease.
type Verb uint8

// The verbs. Peers send these numbers, so they never change.
const (
	Ack Verb = iota + 1
	Extend
	Nack
	Release
)

// Settle applies one verb to some leases.
type Settle struct {
	Verb   Verb
	IDs    []ID
	Holder string

	Sync   bool           // Ack: answer once a commit covers it
	Lease  time.Duration  // Extend: 0 keeps the lease's length
	Reason string         // Nack
	Delay  *time.Duration // Nack: nil for the backoff
	Dead   bool           // Nack: skip the remaining attempts
}

// Verdict is an owner's answer about one id.
type Verdict uint8

// The verdicts. Peers send these numbers, so they never change.
const (
	// Applied means that the owner agreed.
	Applied Verdict = iota + 1
	// Lost means that the lease is no longer the caller's.
	Lost
	// Later means that this member cannot say now: the partition is not, not
	// yet or no longer its own, or the task is still being read. Ask again.
	Later
)

// Answer is the verdict on one id.
type Answer struct {
	Verdict Verdict
	Lease   time.Duration // after an applied Extend: how long it now runs
}

// Errors that are the caller's fault. They keep their identity across a peer call.
var (
	ErrUnknownStream = errors.New("unknown stream")
	ErrNoDeadLetter  = errors.New("no dead-letter topic is set")
)

// ErrUnavailable means that no owner answered in time. The call is safe to repeat.
var ErrUnavailable = errors.New("the partition's owner is unavailable")

// Owner is a member in its role as the owner of partitions: this sidecar's
// dispatcher, or a peer's over the network.
type Owner interface {
	// Take leases what is ready and never waits.
	Take(context.Context, Take) ([]Task, error)
	// Settle returns one answer for each id, in order. It waits only for the
	// commit of a sync ack. Repeating a call does no harm.
	Settle(context.Context, Settle) ([]Answer, error)
	// Status reports on this member alone.
	Status(context.Context) (status.Member, error)
	// Keys lists the worst keys on this member's partitions, worst first.
	Keys(context.Context, status.KeyQuery) ([]status.Key, error)
	// Retry ends the backoff of the selected tasks.
	Retry(context.Context, status.Selection) (status.Affected, error)
	// Skip drops or dead-letters the selected tasks.
	Skip(context.Context, status.Selection) (status.Affected, error)
}

// Local is this sidecar's own dispatcher.
type Local interface {
	Owner
	// Watch registers a waiting pull. The channel receives when a Take may
	// find something, at once if that is so already; it stays registered
	// after that, so Take, and wait again if another was quicker. Watchers are
	// woken one at a time, and the turn passes on with the next Take or stop,
	// so do one of them promptly. A watcher also tells the dispatcher that
	// workers are idle, which is what makes it park blocked keys and scan on.
	Watch(Want) (ready <-chan struct{}, stop func())
}

// Pull is a worker's request for tasks.
type Pull struct {
	Take
	Wait time.Duration
	// Gone reports whether the worker has hung up. It is cheap, and is asked
	// while waiting and just before leasing.
	Gone func() bool
}

// Sidecar is what the worker API and the admin port serve: the whole group,
// seen from this pod.
type Sidecar interface {
	// Pull returns as soon as it has a task, and empty after Wait. The list
	// is the caller's to Recycle.
	Pull(context.Context, Pull) (tasks []Task, draining bool, err error)
	// Settle reaches the owner of each id, waits out a change of owner, and
	// returns the ids that are lost, or ErrUnavailable.
	Settle(context.Context, Settle) (lost []ID, err error)
	// Drain stops or resumes the handing out of tasks to this pod's workers.
	Drain(on bool)
	// Self reports on this member, without a call to any peer.
	Self() status.Member
	// Status reports on every member.
	Status(context.Context) status.Group
	// Keys, Retry and Skip are the Owner's, across the group. Each also names
	// the members that did not answer.
	Keys(context.Context, status.KeyQuery) (keys []status.Key, missing []string, err error)
	Retry(context.Context, status.Selection) (done status.Affected, missing []string, err error)
	Skip(context.Context, status.Selection) (done status.Affected, missing []string, err error)
}
