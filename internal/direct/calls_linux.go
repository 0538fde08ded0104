package direct

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxCall bounds the bytes of one call, during which the garbage collector cannot stop the thread.
const maxCall = 1 << 20

// Wrap returns c with a cheaper Read and Write, each for one goroutine at a time.
func Wrap(c Conn) net.Conn {
	raw, err := c.SyscallConn()
	if err != nil {
		return c // it is closed, and says so when it is used
	}
	d := &wrapped{Conn: c}
	d.in.prepare("read", syscall.SYS_READ, raw.Read)
	d.out.prepare("write", syscall.SYS_WRITE, raw.Write)
	return d
}

type wrapped struct {
	net.Conn
	in, out direction
}

// direction holds a call's arguments and results, so that making one allocates nothing.
type direction struct {
	name  string
	poll  func(try func(fd uintptr) bool) error
	try   func(fd uintptr) (done bool)
	bytes []byte
	moved uintptr
	errno syscall.Errno
}

func (d *direction) prepare(name string, trap uintptr, poll func(func(uintptr) bool) error) {
	d.name, d.poll = name, poll
	d.try = func(fd uintptr) bool {
		for d.errno = syscall.EINTR; d.errno == syscall.EINTR; {
			d.moved, _, d.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&d.bytes[0])), uintptr(len(d.bytes)))
		}
		return d.errno != syscall.EAGAIN
	}
}

// move waits until it can move some of b, which is not empty.
func (d *direction) move(c net.Conn, b []byte) (int, error) {
	d.bytes = b[:min(len(b), maxCall)]
	err := d.poll(d.try)
	if d.bytes = nil; err != nil {
		return 0, err
	}
	if d.errno != 0 {
		return 0, &net.OpError{Op: d.name, Net: c.LocalAddr().Network(), Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(d.name, d.errno)}
	}
	return int(d.moved), nil
}

func (d *wrapped) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	n, err := d.in.move(d.Conn, b)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (d *wrapped) Write(b []byte) (int, error) {
	written := 0
	for written < len(b) {
		n, err := d.out.move(d.Conn, b[written:])
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func peek(fd uintptr) (int, error) {
	var b byte
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&b)), 1, unix.MSG_PEEK|unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}
