package api

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestBrowsersAreRefused(t *testing.T) {
	addr := listen(t, Config{Listen: "127.0.0.1:0"}).Addr()
	for head, cause := range map[string]string{
		"Host: localhost:9466\r\n":                     "",
		"Host: [::1]:9466\r\n":                         "",
		"Host: 127.0.0.1\r\nsec-fetch-mode: cors\r\n":  "", // Node's fetch
		"Host: localhost\r\nOrigin: null\r\n":          "Origin",
		"Host: localhost\r\nsec-fetch-site: none\r\n":  "Sec-Fetch-Site",
		"Host: localhost\r\nSec-Fetch-Dest: image\r\n": "Sec-Fetch-Dest",
		"Host: site.example:9466\r\n":                  "Host must be",
		"Host: 127.0.0.1.site.example\r\n":             "Host must be",
	} {
		c := dial(t, addr)
		c.head = head
		if got := c.do("POST /v1/pull", ""); cause == "" {
			got.is(t, 200, `{"tasks":[]}`)
		} else {
			got.refuses(t, 403, "forbidden", cause)
		}
	}
}

func TestToken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	save := func(content string) { check(t, os.WriteFile(file, []byte(content), 0o600)) }
	save("\ufeff first \r\n\r\n")
	s := listen(t, Config{Socket: socketPath(t), Listen: "127.0.0.1:0", TokenFile: file})
	try := func(head string, want int) {
		t.Helper()
		c := dial(t, s.Addr())
		c.head = "Host: sidecar.example\r\n" + head
		got := c.do("GET /v1/status", "")
		if got.status != want || want == 401 && got.header.Get("WWW-Authenticate") != "Bearer" {
			t.Errorf("%q: got %d %v, want %d", head, got.status, got.header, want)
		}
	}
	aSecondLater := func() {
		s.token.mu.Lock()
		defer s.token.mu.Unlock()
		s.token.loaded = s.token.loaded.Add(-time.Second)
	}
	try("Authorization: Bearer first\r\n", 200)
	try("authorization: bearer  first\r\n", 200)
	try("Authorization: Bearer first\r\nOrigin: http://localhost\r\n", 403)
	try("Authorization: Bearer firs\r\n", 401)
	try("Authorization: Basic first\r\n", 401)
	try("", 401)
	dial(t, s.socket.Addr()).do("POST /v1/pull", "").is(t, 200, `{"tasks":[]}`)

	save("second")
	try("Authorization: Bearer second\r\n", 200)
	try("Authorization: Bearer first\r\n", 401)

	save("")
	aSecondLater()
	try("Authorization: Bearer \r\n", 401)
	try("Authorization: Bearer second\r\n", 200)

	save("third")
	aSecondLater()
	try("Authorization: Bearer second\r\n", 401)
}

func TestBadTCPSettings(t *testing.T) {
	refusesToListen(t, Config{Listen: ":0"}, "--token-file")
	refusesToListen(t, Config{Listen: "0.0.0.0:0"}, "--token-file")
	refusesToListen(t, Config{Listen: "9466"}, "--listen 9466")
	refusesToListen(t, Config{Listen: listen(t, Config{Listen: "127.0.0.1:0"}).Addr().String()}, "in use")

	cfg := Config{Listen: "127.0.0.1:0", TokenFile: filepath.Join(t.TempDir(), "token")}
	refusesToListen(t, cfg, "--token-file")
	for _, content := range []string{" \n", "one\ntwo\n"} {
		check(t, os.WriteFile(cfg.TokenFile, []byte(content), 0o600))
		refusesToListen(t, cfg, "one token on one line")
	}
}
