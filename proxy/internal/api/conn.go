package api

import (
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/go-faster/jx"

	"github.com/keyfan/keyfan/internal/direct"
	"github.com/keyfan/keyfan/proxy/internal/budget"
)

// stream is what TCP and unix connections have in common.
type stream interface {
	direct.Conn
	CloseRead() error
	CloseWrite() error
}

// conn is a worker's connection, with what fasthttp does not keep track of.
// One goroutine at a time serves it, and only that one touches its fields.
type conn struct {
	stream
	direct   io.ReadWriter // the same socket
	listener *listener

	// gone reports whether the worker has hung up. Any goroutine may call it.
	gone func() bool

	headSeen bool    // the first request's head has been read
	unread   []byte  // taken from the socket, and not yet by fasthttp
	first    [1]byte // room for the byte that ends awaitByte
	readErr  error   // what ended awaitByte instead

	// With mayLeave, a read that would go to the socket ends fasthttp's use of the
	// connection instead, and sets left.
	mayLeave, left bool

	reading, writing deadline

	call        *call         // nil between requests
	share       *budget.Share // the memory of the call's reply
	waiting     *waitingPull  // nil unless a pull waits
	writeFailed bool
	linger      bool // the worker may still be sending a request that was refused
}

func newConn(s stream, l *listener, share *budget.Share) *conn {
	c := &conn{stream: s, direct: direct.Wrap(s), listener: l, share: share, headSeen: !l.unix}
	raw, err := s.SyscallConn()
	c.gone = func() bool { return err != nil || direct.HungUp(raw) } // fasthttp never tells a handler
	return c
}

// body returns an empty buffer for the reply.
func (c *conn) body() *jx.Writer { return c.current().reply.begin() }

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

// SetDeadline and Close do nothing, as fasthttp calls them when a connection only leaves it.
func (c *conn) SetDeadline(time.Time) error { return nil }
func (c *conn) Close() error                { return nil }

// Write sets its own deadline. fasthttp renews one only for a handler's reply,
// so on a connection that has been idle a 413 or a "100 Continue" would fail.
// The later pages of a reply get no more time.
func (c *conn) Write(p []byte) (int, error) {
	if c.call == nil || c.call.reply.read == 0 {
		c.writing.wanted = time.Now().Add(transferTime)
		c.writing.arm(c.SetWriteDeadline)
	}
	n, err := c.direct.Write(p)
	if err != nil {
		c.writeFailed = true
	}
	return n, err
}

// close first takes in the rest of a refused request. Otherwise a client that
// reads only after it has sent everything sees a broken pipe and not the reason.
func (c *conn) close() {
	if c.linger && c.CloseWrite() == nil && c.stream.SetReadDeadline(time.Now().Add(5*time.Second)) == nil {
		_, _ = io.Copy(io.Discard, c.stream)
	}
	_ = c.stream.Close() // fails only where it is closed already
}

// awaitByte waits for the worker to send something. Read then gives the same outcome.
func (c *conn) awaitByte(limit time.Duration) error {
	c.reading.wanted = time.Now().Add(limit)
	c.reading.arm(c.stream.SetReadDeadline)
	n, err := c.direct.Read(c.first[:])
	c.unread, c.readErr = c.first[:n], err
	return err
}

func (c *conn) Read(p []byte) (int, error) {
	switch {
	case c.readErr != nil:
		return 0, c.readErr
	case !c.headSeen:
		c.headSeen = true
		if err := c.readHead(); err != nil {
			return 0, err
		}
	case len(c.unread) > 0:
	case c.mayLeave:
		c.left = true
		return 0, io.EOF
	default:
		return c.readSocket(p)
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

func (c *conn) readSocket(p []byte) (int, error) {
	c.reading.arm(c.stream.SetReadDeadline)
	return c.direct.Read(p)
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
	for len(c.unread) < maxHead {
		// Most heads are short, and thousands of workers may connect at once.
		buf := slices.Grow(c.unread, 512)
		buf = buf[:min(cap(buf), maxHead)]
		n, err := c.readSocket(buf[len(c.unread):])
		if err != nil {
			return err
		}
		c.unread = buf[:len(c.unread)+n]
		if end := endOfHead.FindIndex(c.unread); end != nil {
			if lines, rest := c.unread[:end[0]+1], c.unread[end[0]+1:]; !usableHost.Match(lines) {
				c.unread = slices.Concat(hostOrKeep.ReplaceAll(lines, nil), []byte("Host: localhost\r\nConnection: close\r\n"), rest)
			}
			break
		}
	}
	return nil
}
