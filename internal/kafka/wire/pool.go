package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/wake"
)

// errAgain asks send to take another connection.
var errAgain = errors.New("take another connection")

// pool holds the connections of one route in a kafka.Transport of its own.
// The Transport never routes by broker id: its picture of the cluster is
// refreshed only by a timer, so it would miss brokers that move.
type pool struct {
	client    *Client
	route     route
	transport *kafka.Transport
	retired   atomic.Bool
	greeted   atomic.Bool  // a handshake has finished
	free      atomic.Int32 // connections that are idle, or about to be

	mu       sync.Mutex
	dialed   bool
	failure  error // of the Transport's own first dial, kept for the call that waits on it
	failedAt time.Time
}

func newPool(c *Client, r route) *pool {
	p := &pool{client: c, route: r}
	p.transport = &kafka.Transport{
		Dial:        p.dial,
		DialTimeout: 2 * handshakeTimeout,
		IdleTimeout: 5 * time.Minute,
		ClientID:    c.cfg.ClientID,
		Context:     c.life,
		// It asks for metadata once, about no topic, and in effect never again.
		MetadataTTL:    100 * 365 * 24 * time.Hour,
		MetadataTopics: []string{},
	}
	return p
}

func (p *pool) retire() {
	p.retired.Store(true)
	p.transport.CloseIdleConnections()
}

func (p *pool) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	// The Transport hands over a reply before it takes the connection back, so
	// a quick caller can find it empty. That is no reason for a new connection.
	if p.free.Load() > 0 && !p.retired.Load() {
		return nil, errAgain
	}
	p.mu.Lock()
	first, failure, failedAt := !p.dialed, p.failure, p.failedAt
	p.dialed, p.failure = true, nil
	p.mu.Unlock()
	if failure != nil && time.Since(failedAt) < time.Second {
		return nil, failure
	}
	cn, err := p.connect(ctx)
	if err != nil {
		if first {
			p.mu.Lock()
			p.failure, p.failedAt = err, time.Now()
			p.mu.Unlock()
		}
		return nil, err
	}
	p.greeted.Store(true)
	cn.setFree(first) // the Transport's own, which it is about to put back
	return cn, nil
}

func (p *pool) send(ctx context.Context, req kmsg.Request, buf *[]byte) (kmsg.Response, error) {
	defer func() {
		if p.retired.Load() { // a late RoundTrip revives the Transport
			p.transport.CloseIdleConnections()
		}
	}()
	began := time.Now()
	for ctx.Err() == nil {
		x := &exchange{ctx: ctx, began: began, req: req, buf: buf}
		_, err := p.transport.RoundTrip(ctx, kafka.TCP(p.route.address), x)
		x.mu.Lock() // waits until a cancelled exchange has let go of req and buf
		x.abandoned = true
		x.mu.Unlock()
		switch {
		case x.resp != nil:
			return x.resp, nil
		case p.client.life.Err() != nil:
			return nil, errClosed
		case ctx.Err() != nil:
		case errors.Is(err, errAgain):
			wake.After(ctx, 200*time.Microsecond) // the loop checks ctx
		case err == nil:
			return nil, x.err
		default:
			return nil, p.explain(err, req)
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && !p.greeted.Load() {
		return nil, fmt.Errorf("%s has never answered: check the port, --tls and firewalls: %w", p.route, ctx.Err())
	}
	return nil, fmt.Errorf("waiting for %s: %w", p.route, ctx.Err())
}

// exchange is one request and its reply, as a message that makes the
// Transport lend out a connection.
type exchange struct {
	ctx   context.Context
	began time.Time
	req   kmsg.Request
	buf   *[]byte

	mu        sync.Mutex // held while the exchange runs
	abandoned bool
	resp      kmsg.Response
	err       error // a failure that leaves the connection sound
}

var _ protocol.RawExchanger = (*exchange)(nil)

func (*exchange) ApiKey() protocol.ApiKey { return protocol.ApiVersions }

func (*exchange) Required(map[protocol.ApiKey]int16) bool { return true }

// RawExchange runs on the connection's goroutine. Returning an error makes
// the Transport close the connection.
func (x *exchange) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	cn := rw.(net.Conn).LocalAddr().(handle).conn
	cn.setFree(false)
	defer cn.setFree(true)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.abandoned {
		return x, nil
	}
	if x.err = cn.pickVersion(x.req); x.err != nil {
		return x, nil
	}
	if x.req.Key() != kmsg.Fetch.Int16() { // fetches are paced by their caller
		if x.err = cn.waitOutMute(x.ctx); errors.Is(x.err, errAgain) {
			return nil, errAgain
		} else if x.err != nil {
			return x, nil
		}
	}
	old := cn.born.Before(x.began)
	if old && cn.expired() {
		return nil, errAgain
	}

	// The Transport does not interrupt I/O when a context ends.
	stop := context.AfterFunc(x.ctx, func() { _ = cn.Close() })
	resp, err := cn.roundTrip(x.req, x.buf, cn.deadline(x.ctx, x.req), maxReply)
	x.resp = resp
	switch {
	case !stop():
		return nil, x.ctx.Err()
	case old && errors.Is(err, errHungUp):
		return nil, errAgain
	}
	return x, err
}
