package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/keyfan/keyfan/internal/text"
)

// Error is a sidecar's refusal.
type Error struct {
	Status     int    // the HTTP status
	Code       string // stable, such as "unknown_stream"
	Message    string
	Lost       []string      // with the code "lease_lost": the ids
	RetryAfter time.Duration // with status 503
}

func (e *Error) Error() string {
	if e.Code == "" {
		return text.Safe(e.Message)
	}
	return text.Safe(e.Message + " (" + e.Code + ")")
}

// ErrLeaseLost matches the Error that lists lost leases.
var ErrLeaseLost = errors.New("the lease is lost")

// Is makes errors.Is see ErrLeaseLost.
func (e *Error) Is(target error) bool { return target == ErrLeaseLost && e.Code == "lease_lost" }

// UnreachableError is a call that got no whole reply. It may have been applied.
type UnreachableError struct {
	Address string
	Err     error
}

func (e *UnreachableError) Error() string {
	cause := e.Err
	if wrapped, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapped.Err
	}
	switch {
	case errors.Is(cause, fs.ErrNotExist), errors.Is(cause, syscall.ECONNREFUSED):
		return fmt.Sprintf("no sidecar listens at %s: start `keyfan run`, or give its --socket or --url", e.Address)
	case errors.Is(cause, fs.ErrPermission):
		return fmt.Sprintf("this user may not open %s: check the sidecar's --socket-mode and --socket-group", e.Address)
	case errors.Is(cause, context.DeadlineExceeded):
		return fmt.Sprintf("the sidecar at %s did not answer in time", e.Address)
	}
	return fmt.Sprintf("no answer from the sidecar at %s: %v", e.Address, cause)
}

func (e *UnreachableError) Unwrap() error { return e.Err }

// Temporary reports whether the same call may succeed later: the sidecar is
// starting or restarting, or a partition is changing owner.
func Temporary(err error) bool {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Status == http.StatusServiceUnavailable
	}
	_, unreachable := errors.AsType[*UnreachableError](err)
	return unreachable
}
