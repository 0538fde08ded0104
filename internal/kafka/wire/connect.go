package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/direct"
)

// connect dials and shakes hands. The Transport could do TLS and SASL, but it
// keeps one certificate for good and logs in without a deadline.
func (p *pool) connect(ctx context.Context) (*conn, error) {
	cfg := p.client.cfg
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(p.route.address)
	tlsConfig, err := cfg.TLS.load(host)
	if err != nil {
		return nil, &setupError{err}
	}
	dialed, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", p.route.address)
	if err != nil {
		return nil, p.explainDial(err)
	}
	socket := direct.Wrap(dialed.(*net.TCPConn))
	hangUp := func() { _ = socket.Close() }
	c := &conn{Conn: socket, pool: p, born: time.Now(), unwatch: context.AfterFunc(p.client.life, hangUp)}
	if tlsConfig != nil {
		c.Conn = tls.Client(socket, tlsConfig)
	}
	stop := context.AfterFunc(ctx, hangUp)
	if err = c.askVersions(); err == nil && cfg.SASL.mechanism() != "" {
		err = c.login(ctx)
	}
	if !stop() && !errors.As(err, new(*setupError)) { // which may be an issuer that did not answer
		err = ctx.Err()
	}
	if err != nil {
		_ = c.Close()
		return nil, p.explainHandshake(err)
	}
	return c, nil
}

// askVersions uses version 0, which every broker answers before a login.
func (c *conn) askVersions() error {
	r, err := c.handshake(kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		return err
	}
	resp := r.(*kmsg.ApiVersionsResponse)
	c.versions = make(map[int16]kmsg.ApiVersionsResponseApiKey, len(resp.ApiKeys))
	for _, k := range resp.ApiKeys {
		c.versions[k.ApiKey] = k
	}
	return Code(resp.ErrorCode)
}

// handshake is a round trip under connect's deadline.
func (c *conn) handshake(req kmsg.Request) (kmsg.Response, error) {
	return c.roundTrip(req, new([]byte), time.Time{}, maxHandshakeReply)
}
