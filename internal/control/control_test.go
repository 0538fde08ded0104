package control

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func serve(t *testing.T, tokenFile string, handle http.HandlerFunc) *Client {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	c, err := New(Config{URL: " " + strings.TrimPrefix(server.URL, "http://") + "/", TokenFile: tokenFile})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheTokenIsReadForEachCall(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	c := serve(t, path, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `"`+r.URL.Path+" "+r.Header.Get("Authorization")+`"`)
	})
	for saved, want := range map[string]string{"one": "/v1/x Bearer one", "\ufefftwo\r\n": "/v1/x Bearer two", "": "", "two\nlines": ""} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		var got string
		if err := c.Do(t.Context(), http.MethodGet, "/v1/x", nil, &got); got != want || (err != nil) != (want == "") || Temporary(err) {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		status          int
		body, want      string
		temporary, lost bool
	}{
		{503, `{"error": {"code": "unavailable", "message": "a\u001b"}}`, `a\x1b (unavailable)`, true, false},
		{409, `{"error": {"code": "lease_lost", "message": "m"}, "lost": ["id"]}`, "m (lease_lost)", false, true},
		{302, "<html>", "HTTP 302, and not in a keyfan sidecar's words", false, false},
	} {
		err := serve(t, "", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "2")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}).Do(t.Context(), http.MethodPost, "/", nil, nil)
		refused, ok := errors.AsType[*Error](err)
		if !ok || !strings.HasPrefix(err.Error(), c.want) || Temporary(err) != c.temporary ||
			errors.Is(err, ErrLeaseLost) != c.lost || (len(refused.Lost) == 1) != c.lost || refused.RetryAfter != 2*time.Second {
			t.Errorf("%d gave %#v", c.status, err)
		}
	}
}

func TestNoSidecar(t *testing.T) {
	t.Chdir(t.TempDir())
	c, _ := New(Config{Socket: "absent.sock"})
	if err := c.Do(t.Context(), http.MethodGet, "/", nil, nil); !Temporary(err) || !strings.Contains(err.Error(), "no sidecar listens at absent.sock") {
		t.Errorf("got %v", err)
	}
	for _, url := range []string{"unix:///run/k.sock", "/run/k.sock", "http://"} {
		if _, err := New(Config{URL: url}); err == nil {
			t.Errorf("%q was taken for a URL", url)
		}
	}
}
