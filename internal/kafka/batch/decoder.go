package batch

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// MaxDecompressed is the largest size to which one batch may decompress.
const MaxDecompressed = 256 << 20

const (
	firstBuffer = 256 << 10
	keptBuffer  = 4 << 20 // the largest that a decoder keeps

	// The zstd decoder notices the limit only after the block that crosses it.
	mappedBuffer = MaxDecompressed + 1<<20
)

// oversize is held while a batch larger than keptBuffer is in memory. It is
// global because the memory that it bounds is the process's.
var oversize sync.Mutex

// decoder owns the memory that batches are decompressed into.
//
// A batch does not state its decompressed size. Small ones go to a buffer that
// is kept. A large one goes to an anonymous mapping as long as the limit, which
// takes memory only where it is written, never has to grow, and goes back to
// the system on release without waiting for the garbage collector.
type decoder struct {
	codecs codecs
	buffer []byte
	mapped []byte // not nil while this decoder holds oversize
	large  bool   // the last batch was large, so the next probably is
}

// decode decompresses src. The result is valid until release, which must
// follow even an error.
func (d *decoder) decode(codec byte, src []byte) ([]byte, error) {
	if d.buffer == nil {
		d.buffer = make([]byte, firstBuffer)
	}
	for !d.large {
		n, err := d.codecs.decompress(codec, d.buffer, src)
		switch {
		case !errors.Is(err, errNoRoom):
			return d.buffer[:n], err
		case len(d.buffer) < keptBuffer:
			d.buffer = make([]byte, 4*len(d.buffer))
		default:
			d.large = true
		}
	}

	oversize.Lock()
	mapped, err := unix.Mmap(-1, 0, mappedBuffer, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		oversize.Unlock()
		return nil, fmt.Errorf("is large, and reserving memory for it failed: %w", err)
	}
	d.mapped = mapped
	n, err := d.codecs.decompress(codec, mapped, src)
	if errors.Is(err, errNoRoom) || n > MaxDecompressed {
		return nil, ErrTooLarge
	}
	d.large = n > keptBuffer
	return mapped[:n], err
}

func (d *decoder) release() {
	if d.mapped != nil {
		_ = unix.Munmap(d.mapped) // fails only for a slice that Mmap did not return
		d.mapped = nil
		oversize.Unlock()
	}
}
