package api

import (
	"errors"
	"io"
	"net"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/go-faster/jx"
	"golang.org/x/sys/unix"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

// stream is what TCP and unix connections have in common.
type stream interface {
	net.Conn
	syscall.Conn
	CloseRead() error
	CloseWrite() error
}

// conn is a worker's connection, with what fasthttp does not keep track of.
// Only the goroutine that serves it touches its fields.
type conn struct {
	stream
	unix bool

	// gone reports whether the worker has hung up. Any goroutine may call it.
	gone func() bool

	headSeen bool   // the first request's head has been read
	head     []byte // what fasthttp has yet to read of it

	reading, writing deadline

	reply       *jx.Writer  // the body of the reply under way, or nil
	granted     []work.Task // the tasks in that reply
	writeFailed bool
	linger      bool // the worker may still be sending a request that was refused
}

func newConn(s stream, isUnix bool) *conn {
	c := &conn{stream: s, unix: isUnix, headSeen: !isUnix}
	raw, err := s.SyscallConn()
	c.gone = func() bool { return err != nil || hungUp(raw) }
	return c
}

// hungUp peeks at the socket, as fasthttp never tells a handler that its client left.
func hungUp(raw syscall.RawConn) (gone bool) {
	err := raw.Control(func(fd uintptr) {
		var b [1]byte
		n, _, err := unix.Recvfrom(int(fd), b[:], unix.MSG_PEEK|unix.MSG_DONTWAIT)
		gone = n <= 0 && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR)
	})
	return gone || err != nil
}

// replies is shared, so that a connection that waits holds no large buffer.
var replies = sync.Pool{New: func() any { return new(jx.Writer) }}

// body returns an empty buffer that lasts until the reply is written.
func (c *conn) body() *jx.Writer {
	if c.reply == nil {
		c.reply = replies.Get().(*jx.Writer)
	}
	c.reply.Buf = c.reply.Buf[:0]
	return c.reply
}

// replied forgets the last reply.
func (c *conn) replied() {
	if c.reply != nil {
		replies.Put(c.reply)
	}
	work.Recycle(c.granted)
	c.reply, c.granted = nil, nil
}

// deadline puts off moving a timer until it matters. Each request has
// three deadlines, and a busy worker sends thousands a second.
type deadline struct{ wanted, armed time.Time }

// arm brings the timer to within a second of what is wanted.
func (d *deadline) arm(set func(time.Time) error) {
	if d.wanted.Sub(d.armed).Abs() > time.Second {
		d.armed = d.wanted
		_ = set(d.armed) // fails only on a closed connection, as the read or write then does
	}
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.reading.wanted = t
	return nil
}

// Write sets its own deadline. fasthttp renews one only for a handler's reply,
// so on a connection that has been idle a 413 or a "100 Continue" would fail.
func (c *conn) Write(p []byte) (int, error) {
	c.writing.wanted = time.Now().Add(transferTime)
	c.writing.arm(c.SetWriteDeadline)
	n, err := c.stream.Write(p)
	if err != nil {
		c.writeFailed = true
	}
	return n, err
}

// Close first takes in the rest of a refused request. Otherwise a client that
// reads only after it has sent everything sees a broken pipe and not the reason.
func (c *conn) Close() error {
	if c.linger && c.CloseWrite() == nil && c.stream.SetReadDeadline(time.Now().Add(5*time.Second)) == nil {
		_, _ = io.Copy(io.Discard, c.stream)
	}
	return c.stream.Close()
}

func (c *conn) Read(p []byte) (int, error) {
	c.reading.arm(c.stream.SetReadDeadline)
	if !c.headSeen {
		c.headSeen = true
		if err := c.readHead(); err != nil {
			return 0, err
		}
	}
	if len(c.head) == 0 {
		return c.stream.Read(p)
	}
	n := copy(p, c.head)
	if c.head = c.head[n:]; len(c.head) == 0 {
		c.head = nil
	}
	return n, nil
}

var (
	endOfHead  = regexp.MustCompile(`\n\r?\n`)
	usableHost = regexp.MustCompile(`(?im)^host:[ \t]*[^@\s][^@\n]*$`)
	hostOrKeep = regexp.MustCompile(`(?im)^(host|connection):.*\n`)
)

// readHead reads the head of the first request on the unix socket, and mends a
// Host that is missing, empty or has an "@": fasthttp refuses those before any
// hook runs. Only the first request can be found without parsing HTTP, so such
// a client is told to close, and each of its requests is a first one.
func (c *conn) readHead() error {
	buf := make([]byte, maxHead)
	for len(c.head) < maxHead {
		n, err := c.stream.Read(buf[len(c.head):])
		if err != nil {
			return err
		}
		c.head = buf[:len(c.head)+n]
		if end := endOfHead.FindIndex(c.head); end != nil {
			if lines, rest := c.head[:end[0]+1], c.head[end[0]+1:]; !usableHost.Match(lines) {
				c.head = slices.Concat(hostOrKeep.ReplaceAll(lines, nil), []byte("Host: localhost\r\nConnection: close\r\n"), rest)
			}
			break
		}
	}
	return nil
}
