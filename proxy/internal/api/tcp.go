package api

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/valyala/fasthttp"

	"github.com/keyfan/keyfan/internal/text"
)

func listenTCP(address, tokenFile string, log *slog.Logger) (net.Listener, *token, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	var t *token
	if tokenFile != "" {
		t = &token{file: tokenFile, log: log}
		if err := t.load(); err != nil {
			return nil, nil, err
		}
	} else if !addr.IP.IsLoopback() {
		return nil, nil, errors.New("other hosts could take tasks: set --token-file, or listen on 127.0.0.1")
	}
	ln, err := net.Listen("tcp", addr.String())
	return ln, t, err
}

// admit decides on a request that came over TCP, where no file mode guards the way in.
func (s *Server) admit(h *fasthttp.RequestHeader) error {
	// Sec-Fetch-Mode proves nothing: Node's fetch sends it too, but none of these.
	for _, name := range [...]string{"Origin", "Sec-Fetch-Site", "Sec-Fetch-Dest", "Sec-Fetch-User"} {
		if len(h.Peek(name)) > 0 {
			return refuse(fasthttp.StatusForbidden, "forbidden", "the worker API does not serve browsers, and this request has the header %s", name)
		}
	}
	if s.token == nil {
		if !DirectHost(string(h.Host())) {
			return refuse(fasthttp.StatusForbidden, "forbidden", "without --token-file, Host must be localhost or an IP address")
		}
		return nil
	}
	scheme, given, _ := bytes.Cut(h.Peek("Authorization"), []byte(" "))
	if !bytes.EqualFold(scheme, []byte("Bearer")) || !s.token.matches(bytes.TrimSpace(given)) {
		return refuse(fasthttp.StatusUnauthorized, "unauthorized", `send "Authorization: Bearer TOKEN" with the token in the sidecar's --token-file`)
	}
	return nil
}

// DirectHost reports whether a Host header is localhost or an IP address. Any
// other name may be a web site's, pointed at this machine to get its pages past
// the browser's same-origin rule.
func DirectHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if name == "" || strings.EqualFold(name, "localhost") {
		return true
	}
	_, err := netip.ParseAddr(name)
	return err == nil
}

// token is the bearer token in a file that may be rotated at any time.
type token struct {
	file string
	log  *slog.Logger

	mu      sync.Mutex
	sum     [sha256.Size]byte // hashes have one length, so comparing them hides the token's
	loaded  time.Time
	failing bool
}

// matches accepts a new token at once, and an old one for a second at most.
func (t *token) matches(given []byte) bool {
	sum := sha256.Sum256(given)
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.loaded) < time.Second && subtle.ConstantTimeCompare(sum[:], t.sum[:]) == 1 {
		return true
	}
	// A file that is being rewritten is empty for a moment, which must not lock workers out.
	err := t.load()
	if err != nil && !t.failing {
		t.log.Warn("keeping the last token", "error", err)
	}
	t.failing = err != nil
	return subtle.ConstantTimeCompare(sum[:], t.sum[:]) == 1
}

func (t *token) load() error {
	t.loaded = time.Now()
	content, err := text.ReadFile(t.file)
	if err != nil {
		return fmt.Errorf("--token-file: %w", err)
	}
	secret := strings.TrimSpace(string(content))
	if secret == "" || strings.ContainsFunc(secret, unicode.IsControl) {
		return fmt.Errorf("--token-file %s must hold one token on one line, such as the output of: openssl rand -hex 32", t.file)
	}
	t.sum = sha256.Sum256([]byte(secret))
	return nil
}
