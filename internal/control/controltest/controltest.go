// Package controltest is a sidecar whose every answer a test writes, for the
// replies and outages that a real one does not give on demand.
package controltest

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Replies that many tests need.
const (
	Applied     = `{"lost": []}`
	Lost        = `{"error": {"code": "lease_lost", "message": "lost"}, "lost": ["a"]}`
	Unavailable = `{"error": {"code": "unavailable", "message": "no owner"}}`
)

// Sidecar listens on a socket of its own between Start and Stop.
type Sidecar struct {
	Socket string

	t      testing.TB
	calls  chan *Call
	server *http.Server
}

// Call is a request that waits for its Reply.
type Call struct {
	Route string // such as "POST /v1/pull"
	Body  string

	w       http.ResponseWriter
	replied chan struct{}
}

// New returns a sidecar that has not started. It stops with the test.
func New(t testing.TB) *Sidecar {
	dir, err := os.MkdirTemp("", "kf") // t.TempDir can be too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	s := &Sidecar{Socket: filepath.Join(dir, "s"), t: t, calls: make(chan *Call), server: &http.Server{}}
	t.Cleanup(func() {
		s.Stop()
		os.RemoveAll(dir)
	})
	return s
}

// Start begins to listen, and returns s.
func (s *Sidecar) Start() *Sidecar {
	listener, err := net.Listen("unix", s.Socket)
	if err != nil {
		s.t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(s.serve)}
	s.server = server
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	return s
}

// Stop drops every connection, as a crash does.
func (s *Sidecar) Stop() { s.server.Close() }

func (s *Sidecar) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a caller that left is seen below
	call := &Call{Route: r.Method + " " + r.URL.Path, Body: string(body), w: w, replied: make(chan struct{})}
	select {
	case s.calls <- call:
	case <-r.Context().Done():
		return
	}
	select {
	case <-call.replied:
	case <-s.t.Context().Done():
	}
}

// Expect waits for a call to route, and requires each text in its body. On the
// way it applies extends and leaves pulls waiting, since both come at any time.
func (s *Sidecar) Expect(route string, texts ...string) *Call {
	s.t.Helper()
	for deadline := time.After(time.Minute); ; {
		select {
		case <-deadline:
			s.t.Fatalf("no %s came", route)
		case call := <-s.calls:
			switch {
			case call.Route == route && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(call.Body, text) }):
				return call
			case call.Route != route && call.Route == "POST /v1/extend":
				call.Reply(http.StatusOK, Applied)
			case call.Route == route || call.Route != "POST /v1/pull":
				s.t.Fatalf("got %s %s, want %s with %q", call.Route, call.Body, route, texts)
			}
		}
	}
}

// Reply answers the call.
func (c *Call) Reply(status int, body string) {
	c.w.WriteHeader(status)
	_, _ = io.WriteString(c.w, body) // the caller may have left
	close(c.replied)
}
