// Package direct makes the system calls on busy connections cheaper.
//
// Go's sockets never block, but its system calls tell the scheduler that they
// might. That wakes a monitor thread, which polls every 20 µs and hands the core
// to another thread during each large read. It costs a tenth of the CPU when
// records are skipped, and more when a worker pulls one task at a time.
package direct

import (
	"errors"
	"net"
	"syscall"
)

// Conn is a TCP or a unix connection.
type Conn interface {
	net.Conn
	syscall.Conn
}

// HungUp reports whether the other end has left. It takes no byte and never waits,
// and any goroutine may call it.
func HungUp(raw syscall.RawConn) (gone bool) {
	err := raw.Control(func(fd uintptr) {
		n, err := peek(fd)
		gone = n <= 0 && !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
	})
	return gone || err != nil
}
