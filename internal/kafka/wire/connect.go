package wire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/text"
)

// connect dials and shakes hands. The Transport could do TLS and SASL, but it
// keeps one certificate for good and logs in without a deadline.
func (p *pool) connect(ctx context.Context) (*conn, error) {
	cfg := p.client.cfg
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	tlsConfig, err := cfg.TLS.load(p.route.address)
	if err != nil {
		return nil, &setupError{err}
	}
	dialed, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", p.route.address)
	if err != nil {
		return nil, p.explainDial(err)
	}
	socket := direct(dialed.(*net.TCPConn))
	hangUp := func() { _ = socket.Close() }
	c := &conn{Conn: socket, pool: p, born: time.Now(), unwatch: context.AfterFunc(p.client.life, hangUp)}
	if tlsConfig != nil {
		c.Conn = tls.Client(socket, tlsConfig)
	}
	stop := context.AfterFunc(ctx, hangUp)
	if err = c.askVersions(); err == nil && cfg.SASL.mechanism() != "" {
		err = c.login(ctx, cfg.SASL)
	}
	if !stop() {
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

// load reads the files. It returns nil where TLS is off.
func (t TLS) load(address string) (*tls.Config, error) {
	if !t.on() {
		return nil, nil
	}
	host, _, _ := net.SplitHostPort(address)
	cfg := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if t.CAFile != "" {
		pem, err := readText("--tls-ca-file", t.CAFile)
		if err != nil {
			return nil, err
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-ca-file: %s holds no PEM certificate: convert a JKS, PKCS #12 or DER file to PEM", t.CAFile)
		}
	}
	if t.CertFile != "" {
		cert, err := readText("--tls-cert-file", t.CertFile)
		if err != nil {
			return nil, err
		}
		key, err := readText("--tls-key-file", t.KeyFile)
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert-file and --tls-key-file must be a PEM certificate and its unencrypted key: %w", err)
		}
		// Offered even where the broker lists other issuers, so that it says why it refuses.
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return cfg, nil
}

func readText(flag, path string) ([]byte, error) {
	b, err := text.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return b, nil
}
