// Package peer carries calls between the members of a group. They are JSON over
// HTTP/2 with mutual TLS, whose certificates are trusted by fingerprint alone.
package peer

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// Fingerprint is the SHA-256 of a certificate. Members publish theirs in the
// consumer group, so only who may join the group is trusted.
type Fingerprint = [sha256.Size]byte

// Identity is the throwaway certificate of one process. Its key stays in memory.
type Identity struct {
	Fingerprint Fingerprint
	certificate tls.Certificate
}

// NewIdentity makes a key and a certificate for it.
func NewIdentity() (Identity, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return Identity{}, fmt.Errorf("make the peer key: %w", err)
	}
	// Names and dates are never checked, so clocks need not agree.
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(100, 0, 0)}
	template.Subject.CommonName = "keyfan peer"
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return Identity{}, fmt.Errorf("make the peer certificate: %w", err)
	}
	return Identity{
		Fingerprint: sha256.Sum256(der),
		certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private},
	}, nil
}

var errNotListed = errors.New("the certificate is not one that the group lists")

// tlsConfig serves both ends of a connection.
func (id Identity) tlsConfig(listed func(Fingerprint) bool) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{id.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // VerifyConnection pins the certificate, in place of a chain.
		SessionTicketsDisabled: true,
		VerifyConnection:       func(state tls.ConnectionState) error { return verify(&state, listed) },
	}
}

func verify(state *tls.ConnectionState, listed func(Fingerprint) bool) error {
	if state == nil || len(state.PeerCertificates) == 0 || !listed(sha256.Sum256(state.PeerCertificates[0].Raw)) {
		return errNotListed
	}
	return nil
}

// connectTimeout bounds a dial, and then a handshake.
const connectTimeout = 3 * time.Second

// http2 makes either end drop a connection that has been silent for 10 s,
// which ends every call on it.
func http2() (*http.Protocols, *http.HTTP2Config) {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	return &protocols, &http.HTTP2Config{
		MaxConcurrentStreams: 4096,
		SendPingTimeout:      6 * time.Second,
		PingTimeout:          4 * time.Second,
		WriteByteTimeout:     10 * time.Second,
	}
}
