//go:build !linux

package wire

import "net"

// direct returns c: only Linux has stable system calls.
func direct(c *net.TCPConn) net.Conn { return c }
