package batch

import (
	"errors"
	"fmt"
)

// The causes that an Error wraps.
var (
	ErrCorrupt   = errors.New("is corrupt")
	ErrOldFormat = errors.New("is in a format older than v2 (Kafka 0.11), which keyfan does not read; start the group after these records")
	ErrTooLarge  = fmt.Errorf("decompresses to more than %d MiB; have its producer write smaller batches", MaxDecompressed>>20)
)

// Error reports a batch that cannot be read. Nothing of it has been emitted,
// and no Chunk.Next has passed it.
type Error struct {
	Offset int64 // the first offset that the batch states
	Err    error
}

func (e *Error) Error() string {
	return fmt.Sprintf("the record batch at offset %d %v", e.Offset, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}
