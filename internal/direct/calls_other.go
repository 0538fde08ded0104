//go:build !linux

package direct

import (
	"net"
	"syscall"
)

// Wrap returns c: only Linux has stable system calls.
func Wrap(c Conn) net.Conn { return c }

func peek(fd uintptr) (int, error) {
	var b [1]byte
	n, _, err := syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return n, err
}
