package api

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/keyfan/keyfan/proxy/internal/work/worktest"
)

func refusesToListen(t *testing.T, cfg Config, cause string) {
	t.Helper()
	s, err := Listen(cfg)
	if err == nil {
		check(t, s.Close(t.Context()))
	}
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("%+v: got %v, want an error with %q", cfg, err, cause)
	}
}

// leaveAsKilled leaves what a killed sidecar does: a dead socket and a lock that nobody holds.
func leaveAsKilled(t *testing.T, path string) {
	s, err := listenSocket(path, 0, "")
	check(t, err)
	check(t, errors.Join(s.Listener.Close(), s.lock.Close()))
	_, err = os.Lstat(path)
	check(t, err)
}

func TestOneOfManySidecarsTakesAStaleSocket(t *testing.T) {
	for range 20 {
		path := socketPath(t)
		leaveAsKilled(t, path)
		started := make(chan *Server, 8)
		var starting sync.WaitGroup
		for range cap(started) {
			starting.Go(func() {
				if s, err := Listen(Config{Socket: path, Sidecar: new(worktest.Sidecar), Budget: newBudget()}); err == nil {
					started <- s
				} else if !errors.Is(err, errSocketInUse) {
					t.Error(err)
				}
			})
		}
		starting.Wait()
		if len(started) != 1 {
			t.Fatalf("%d sidecars took the socket", len(started))
		}
		dial(t, &net.UnixAddr{Net: "unix", Name: path}).do("POST /v1/pull", "").is(t, 200, `{"tasks":[]}`)
		check(t, (<-started).Close(t.Context()))
		if left, err := os.ReadDir(filepath.Dir(path)); err != nil || len(left) > 0 {
			t.Fatalf("Close left %v, %v", left, err)
		}
	}
}

func TestWhatIsAtThePathIsLeftAlone(t *testing.T) {
	live := socketPath(t)
	other, err := new(net.ListenConfig).Listen(t.Context(), "unix", live)
	check(t, err)
	defer func() { check(t, other.Close()) }()
	refusesToListen(t, Config{Socket: live}, "another process is listening")
	dial(t, other.Addr())

	file := socketPath(t)
	check(t, os.WriteFile(file, []byte("precious"), 0o600))
	refusesToListen(t, Config{Socket: file}, "not a socket")
	if content, err := os.ReadFile(file); err != nil || string(content) != "precious" {
		t.Errorf("the file now has %q, %v", content, err)
	}
}

func TestBadSocketSettings(t *testing.T) {
	path := socketPath(t)
	refusesToListen(t, Config{}, "--socket or --listen")
	refusesToListen(t, Config{Socket: path + "/missing/s"}, "folder must exist")
	refusesToListen(t, Config{Socket: path + strings.Repeat("x", 110)}, "shorter")
	refusesToListen(t, Config{Socket: "@keyfan"}, "abstract")
	refusesToListen(t, Config{Socket: path, SocketGroup: "no-such-group-here"}, "--socket-group")
}

func TestSocketMode(t *testing.T) {
	for given, want := range map[fs.FileMode]fs.FileMode{0: 0o660, 0o600: 0o600, 0o666: 0o666} {
		path := socketPath(t)
		listen(t, Config{Socket: path, SocketMode: given})
		info, err := os.Stat(path)
		check(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("mode %v gave %v, want %v", given, info.Mode(), want)
		}
	}
}
