package wire

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/wake"
)

const (
	dialTimeout      = 5 * time.Second
	handshakeTimeout = 15 * time.Second
	replyTimeout     = 30 * time.Second
	// maxMute is the longest wait on a muted connection. A delay has no cap,
	// and outlives the quota that caused it; a new connection starts afresh.
	maxMute = 30 * time.Second

	// maxReply is above the 100 MiB that a broker accepts in one request by
	// default, so any batch that could be written can be read.
	maxReply          = 128 << 20
	maxHandshakeReply = 1 << 20
)

// versionCaps keep requests to one shape on every broker: one key in
// FindCoordinator, one group in OffsetFetch, and topics by name outside Fetch.
var versionCaps = map[kmsg.Key]int16{
	kmsg.Produce:         9,
	kmsg.Fetch:           13,
	kmsg.ListOffsets:     7,
	kmsg.Metadata:        12,
	kmsg.OffsetCommit:    8,
	kmsg.OffsetFetch:     7,
	kmsg.FindCoordinator: 3,
	kmsg.DeleteTopics:    5,
}

var (
	errHungUp   = errors.New("the connection was closed")
	errNotKafka = errors.New("the reply is not in Kafka's protocol")
	errTLSReply = errors.New("the reply is a TLS record")
)

// conn is a connection that is past TLS and SASL. One call uses it at a time.
type conn struct {
	net.Conn
	pool     *pool
	born     time.Time
	expires  time.Time // of the SASL session; zero for never
	muted    time.Time // when the last throttle came
	unmuted  time.Time // the broker reads nothing from it before then
	versions map[int16]kmsg.ApiVersionsResponseApiKey
	lastID   int32
	out      []byte

	mu           sync.Mutex
	unwatch      func() bool
	free, closed bool
}

// handle carries a conn through kafka-go's wrapper, which passes on little
// but the addresses.
type handle struct {
	net.Addr
	conn *conn
}

func (c *conn) LocalAddr() net.Addr { return handle{c.Conn.LocalAddr(), c} }

// SetDeadline bounds the Transport's own requests. It would otherwise wait
// for its first metadata as long as it keeps it, with every call behind it.
func (c *conn) SetDeadline(t time.Time) error {
	if limit := time.Now().Add(handshakeTimeout); t.After(limit) {
		t = limit
	}
	return c.Conn.SetDeadline(t)
}

func (c *conn) Close() error {
	c.mu.Lock()
	c.closed = true
	c.unwatch()
	c.mu.Unlock()
	c.setFree(false)
	return c.Conn.Close()
}

func (c *conn) setFree(free bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch free = free && !c.closed; {
	case free && !c.free:
		c.pool.free.Add(1)
	case !free && c.free:
		c.pool.free.Add(-1)
	}
	c.free = free
}

func (c *conn) expired() bool { return !c.expires.IsZero() && time.Now().After(c.expires) }

// waitOutMute returns errAgain where the mute outlasts maxMute.
func (c *conn) waitOutMute(ctx context.Context) error {
	d := time.Until(c.unmuted)
	if d <= 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.pool.client.life, cancel)()
	if limit := c.muted.Add(maxMute); c.unmuted.After(limit) {
		wake.After(ctx, time.Until(limit))
		return cmp.Or(ctx.Err(), errAgain)
	}
	wake.After(ctx, d)
	return ctx.Err()
}

func (c *conn) pickVersion(req kmsg.Request) error {
	key := kmsg.Key(req.Key())
	offered, ok := c.versions[req.Key()]
	version := min(req.MaxVersion(), offered.MaxVersion)
	if limit, capped := versionCaps[key]; capped {
		version = min(version, limit)
	}
	if f, ok := req.(*kmsg.FetchRequest); ok && slices.ContainsFunc(f.Topics, lacksID) {
		version = min(version, 12) // the last that goes by name
	}
	if !ok || version < offered.MinVersion {
		return fmt.Errorf("%s offers no version of %s that keyfan speaks: it must be a broker, not a controller, of Kafka 2.8 or later: %w",
			c.pool.route, key.Name(), UnsupportedVersion)
	}
	req.SetVersion(version)
	return nil
}

func lacksID(t kmsg.FetchRequestTopic) bool { return t.TopicID == [16]byte{} }

// deadline is zero where the context has one, as its end closes the connection.
func (c *conn) deadline(ctx context.Context, req kmsg.Request) time.Time {
	if _, ok := ctx.Deadline(); ok {
		return time.Time{}
	}
	wait := replyTimeout + max(time.Until(c.unmuted), 0)
	switch r := req.(type) {
	case *kmsg.FetchRequest:
		wait += millis(r.MaxWaitMillis)
	case *kmsg.JoinGroupRequest:
		wait += millis(r.RebalanceTimeoutMillis)
	case *kmsg.ListOffsetsRequest: // its timeout is not sent in the versions used
	case kmsg.TimeoutRequest:
		wait += millis(r.Timeout())
	}
	return time.Now().Add(wait)
}

// roundTrip writes a request and decodes the reply, which aliases *buf.
func (c *conn) roundTrip(req kmsg.Request, buf *[]byte, deadline time.Time, limit int) (kmsg.Response, error) {
	if err := c.Conn.SetDeadline(deadline); err != nil {
		return nil, hungUp(err)
	}
	c.lastID++
	out := c.pool.client.format.AppendRequest(c.out[:0], req, c.lastID)
	if cap(out) <= 64<<10 {
		c.out = out
	}
	if _, err := c.Write(out); err != nil {
		return nil, hungUp(err)
	}
	body, err := readFrame(c.Conn, c.lastID, buf, limit)
	if err != nil {
		return nil, err
	}
	resp, err := decode(req, body)
	if d := throttle(resp); d > 0 {
		c.muted = time.Now()
		c.unmuted = c.muted.Add(d)
	}
	return resp, err
}

// readFrame reads the reply with the given correlation id into *buf.
func readFrame(r io.Reader, id int32, buf *[]byte, limit int) ([]byte, error) {
	var head [8]byte
	n, err := io.ReadFull(r, head[:])
	const tlsAlert, tlsHandshake, tlsMajor = 21, 22, 3
	if n >= 2 && (head[0] == tlsAlert || head[0] == tlsHandshake) && head[1] == tlsMajor && limit == maxHandshakeReply {
		return nil, errTLSReply
	}
	if err != nil {
		return nil, hungUp(err)
	}
	size := int64(binary.BigEndian.Uint32(head[:])) - 4
	if size < 0 || int32(binary.BigEndian.Uint32(head[4:])) != id {
		return nil, errNotKafka
	}
	if size > int64(limit) {
		return nil, fmt.Errorf("the reply has %d bytes, and the limit is %d", size, limit)
	}
	if int64(cap(*buf)) < size {
		*buf = make([]byte, size, min(size+size/8, int64(limit))) // replies vary a little
	}
	*buf = (*buf)[:size]
	_, err = io.ReadFull(r, *buf)
	return *buf, err
}

func decode(req kmsg.Request, body []byte) (kmsg.Response, error) {
	resp := req.ResponseKind()
	if resp.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		var ok bool
		if body, ok = skipTags(body); !ok {
			return nil, errNotKafka
		}
	}
	if err := resp.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("%w: %w", errNotKafka, err)
	}
	return resp, nil
}

// skipTags steps over the tagged fields of a reply's header.
func skipTags(b []byte) (rest []byte, ok bool) {
	next := func() (v uint64) {
		v, n := binary.Uvarint(b)
		if ok = ok && n > 0; ok {
			b = b[n:]
		}
		return v
	}
	ok = true
	for count := next(); ok && count > 0; count-- {
		next()
		size := next()
		if ok = ok && size <= uint64(len(b)); ok {
			b = b[size:]
		}
	}
	return b, ok
}

func hungUp(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return fmt.Errorf("%w (%w)", errHungUp, err)
}
