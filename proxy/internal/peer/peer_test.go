package peer

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/keyfan/keyfan/proxy/internal/budget"
	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/test/linktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func identity(t *testing.T) Identity {
	t.Helper()
	id, err := NewIdentity()
	if err != nil {
		t.Fatal(err)
	}
	return id
}

// pair is a server and a member that it lists, joined by a link that can break.
type pair struct {
	owner, member Identity
	server        *Server
	client        *Client
	budget        *budget.Budget
	link          *linktest.Link
	left          atomic.Bool
	released      chan []work.ID
}

func newPair(t *testing.T, local work.Local) *pair {
	t.Helper()
	p := &pair{budget: budget.New(64<<20, nil), owner: identity(t), member: identity(t), link: linktest.New(t), released: make(chan []work.ID, 8)}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p.link.To(listener.Addr().String())
	p.server = Serve(listener, ServerConfig{
		Identity: p.owner, Local: local, Budget: p.budget, Log: slog.New(slog.DiscardHandler),
		Listed:  func(f Fingerprint) bool { return f == p.member.Fingerprint && !p.left.Load() },
		Release: func(ids []work.ID) { p.released <- ids },
	})
	t.Cleanup(p.server.Close)
	p.client = NewClient(p.member, p.link.Address, p.owner.Fingerprint)
	t.Cleanup(p.client.Close)
	return p
}

func post(t *testing.T, transport *http.Transport, url, body string) (int, string, error) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, "", err
	}
	reply, err := io.ReadAll(resp.Body)
	return resp.StatusCode, strings.TrimSpace(string(reply)), errors.Join(err, resp.Body.Close())
}

func (p *pair) post(t *testing.T, path, body string) (int, string) {
	t.Helper()
	code, reply, err := post(t, p.client.transport, "https://"+p.link.Address+path, body)
	if err != nil {
		t.Fatal(err)
	}
	return code, reply
}

func TestOnlyListedCertificatesAreServed(t *testing.T) {
	p := newPair(t, samples{t: t})
	anyone := func(Fingerprint) bool { return true }
	for name, change := range map[string]func(*tls.Config){
		"no certificate":       func(c *tls.Config) { c.Certificates = nil },
		"unlisted certificate": func(c *tls.Config) { c.Certificates = identity(t).tlsConfig(anyone).Certificates },
		"TLS 1.2":              func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 },
	} {
		transport := &http.Transport{TLSClientConfig: p.member.tlsConfig(anyone), ForceAttemptHTTP2: true}
		change(transport.TLSClientConfig)
		if code, reply, err := post(t, transport, "https://"+p.link.Address+"/v1/status", "{}"); err == nil {
			t.Errorf("%s: got %d %s", name, code, reply)
		}
		transport.CloseIdleConnections()
	}
	if code, reply, _ := post(t, &http.Transport{}, "http://"+p.link.Address+"/v1/status", "{}"); code == http.StatusOK {
		t.Errorf("plain HTTP got %s", reply)
	}
	if member, err := p.client.Status(t.Context()); err != nil || member.Name != "pod-b" {
		t.Errorf("the listed member got %v, %v", member, err)
	}
}

func TestClientPinsTheOwner(t *testing.T) {
	p := newPair(t, samples{t: t})
	c := NewClient(p.member, p.link.Address, identity(t).Fingerprint)
	defer c.Close()
	if err := c.Hello(t.Context()); !errors.Is(err, errNotListed) {
		t.Fatalf("Hello = %v", err)
	}
}

func TestMemberThatLeftGetsNothingOnItsOldConnection(t *testing.T) {
	p := newPair(t, samples{t: t})
	same(t, p.client.Hello(t.Context()), nil)
	p.left.Store(true)
	if code, reply := p.post(t, "/v1/status", "{}"); code != http.StatusForbidden || !strings.Contains(reply, codeNotListed) {
		t.Fatalf("got %d %s", code, reply)
	}
	p.left.Store(false)
	for deadline := time.Now().Add(30 * time.Second); p.client.Hello(t.Context()) != nil; {
		if time.Now().After(deadline) {
			t.Fatal("still refused once it is listed again")
		}
	}
}

func TestBadCallsNameTheCause(t *testing.T) {
	t.Parallel()
	p := newPair(t, samples{t: t})
	for _, c := range []struct{ path, body, want string }{
		{"/v2/take", "{}", `"unknown_version","message":"this member speaks peer protocol v1, not \"v2\"`},
		{"/v1/steer", "{}", `"unknown_call","message":"this member's release has no peer call \"steer\"`},
		{"/v1/settle", `{"verb":9}`, "has no verb 9"},
		{"/v1/settle", `{"verb":1,"ids":["x"]}`, "not a task id"},
		{"/v1/take", `{"claim":"C"}`, "a max of 1 or more"},
		{"/v1/take", `{`, codeBadRequest},
		{"/v1/hello", strings.Repeat(" ", maxRequest+1), "too large"},
	} {
		if code, reply := p.post(t, c.path, c.body); code < 400 || !strings.Contains(reply, c.want) {
			t.Errorf("%s: got %d %s, want %s", c.path, code, reply, c.want)
		}
	}
}

func TestErrorsKeepTheirIdentity(t *testing.T) {
	for _, sentinel := range sentinels {
		p := newPair(t, samples{t: t, err: fmt.Errorf("detail: %w", sentinel)})
		if _, err := p.client.Settle(t.Context(), sampleSettle); !errors.Is(err, sentinel) || !strings.Contains(err.Error(), "detail") {
			t.Errorf("got %v, want %v", err, sentinel)
		}
	}
}

func TestReplyLostOnACutLinkIsReleasedWhenItHeals(t *testing.T) {
	var p *pair
	p = newPair(t, samples{t: t, taking: func() { p.link.Set(linktest.Deaf) }})
	failed := make(chan error)
	go func() {
		_, err := p.client.Take(t.Context(), sampleTake)
		failed <- err
	}()
	for remembered(p.server) == 0 {
		time.Sleep(time.Millisecond)
	}
	p.link.Set(linktest.Cut)
	if <-failed == nil {
		t.Fatal("the reply arrived")
	}
	p.link.Set(linktest.Up)
	same(t, <-p.released, []work.ID{sampleID})
}

func TestTakeThatArrivesAfterItsAbandonIsReleased(t *testing.T) {
	p := newPair(t, samples{t: t})
	p.client.abandon("C")
	_, reply := p.post(t, "/v1/take", goldenExchanges(t)[2].request)
	same(t, reply, `{"tasks":null}`)
	same(t, <-p.released, []work.ID{sampleID})
}

func remembered(s *Server) int {
	s.unconfirmed.mu.Lock()
	defer s.unconfirmed.mu.Unlock()
	return len(s.unconfirmed.takes)
}

func TestDeliveredTakesAreForgotten(t *testing.T) {
	p := newPair(t, samples{t: t})
	for range 20 {
		if _, err := p.client.Take(t.Context(), sampleTake); err != nil {
			t.Fatal(err)
		}
	}
	same(t, []int{remembered(p.server), len(p.released)}, []int{1, 0})
	p.server.unconfirmed.add("much later", []work.ID{sampleID}, time.Now().Add(2*abandonFor))
	same(t, remembered(p.server), 1)
}

func TestTakeLeasesNothingWhileReplyMemoryIsSpent(t *testing.T) {
	var takes atomic.Int32
	p := newPair(t, samples{t: t, taking: func() { takes.Add(1) }})
	other := p.budget.NewPeerShare()
	other.Fill(1<<30, 0)
	if tasks, err := p.client.Take(t.Context(), sampleTake); len(tasks) > 0 || err != nil || takes.Load() > 0 {
		t.Errorf("Take = %v, %v", tasks, err)
	}
	other.Release()
	if tasks, err := p.client.Take(t.Context(), sampleTake); len(tasks) != 1 || err != nil {
		t.Errorf("with memory free, Take = %v, %v", tasks, err)
	}
}

// idle is an owner that never has work.
type idle struct {
	samples
	watching chan bool
}

func (i idle) Watch(work.Want) (<-chan struct{}, func()) {
	i.watching <- true
	return nil, func() { i.watching <- false }
}

func TestSilentLinkEndsAnAwaitAtBothEnds(t *testing.T) {
	t.Parallel()
	owner := idle{watching: make(chan bool, 2)}
	p := newPair(t, owner)
	go func() {
		<-owner.watching
		p.link.Set(linktest.Frozen)
	}()
	began := time.Now()
	_, err := p.client.Await(t.Context(), sampleWant, maxAwait)
	for len(owner.watching) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	if err == nil || time.Since(began) >= maxAwait {
		t.Fatalf("Await = %v after %v", err, time.Since(began))
	}
}
