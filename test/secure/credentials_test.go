//go:build kafka

package secure

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// save replaces a file in one step, as Kubernetes does a Secret's.
func save(t testing.TB, path, text string) string {
	t.Helper()
	check(t, os.WriteFile(path+".new", []byte(text), 0o600))
	check(t, os.Rename(path+".new", path))
	return path
}

func file(t testing.TB, text string) string {
	t.Helper()
	return save(t, filepath.Join(t.TempDir(), "secret"), text)
}

// identity is a certificate for 127.0.0.1 and its key.
type identity struct {
	cert, key string // PEM

	parsed *x509.Certificate
	signer *ecdsa.PrivateKey
}

// issue makes a certificate, or with no authority a new authority.
func issue(t testing.TB, authority *identity, name string) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: authority == nil,
	}
	if authority == nil {
		authority = &identity{parsed: template, signer: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.parsed, &key.PublicKey, authority.signer)
	check(t, err)
	parsed, err := x509.ParseCertificate(der)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	return &identity{
		cert:   string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		key:    string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
		parsed: parsed, signer: key,
	}
}

// token is an unsigned JWT, which is what Kafka's default validator takes.
func token(user string, life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub": %q, "exp": %d}`, user, time.Now().Add(life).Unix())
	return encode([]byte(`{"alg": "none"}`)) + "." + encode(claims) + "."
}

// issuer is a mock identity provider with one client, which needs the scope kafka.
type issuer struct {
	url    string
	secret atomic.Value
}

func newIssuer(t testing.TB, client, secret string) *issuer {
	i := &issuer{}
	i.secret.Store(secret)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, secret, _ := r.BasicAuth()
		if id != client || secret != i.secret.Load() || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error": "invalid_client"}`)
			return
		}
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token(client, time.Hour))
	}))
	t.Cleanup(server.Close)
	i.url = server.URL
	return i
}
