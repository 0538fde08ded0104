package core

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/keyfan/keyfan/test/rig"
)

func TestOnlyAStaleSocketIsTakenOver(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "value")
	first := g.Start()
	refused := func(path, why string) {
		s := rig.Launch(t, rig.Options{Env: g.Env(), Socket: path})
		equal(t, "the exit code", s.Wait(), 1)
		contains(t, s.Log(), path, why)
	}

	refused(first.Socket, "another process is listening there")
	expect(t, first, "value")

	file := filepath.Join(filepath.Dir(first.Socket), "notes")
	check(t, os.WriteFile(file, []byte("keep me"), 0o600))
	refused(file, "not a socket")
	kept, err := os.ReadFile(file)
	check(t, err)
	equal(t, "the file", string(kept), "keep me")

	first.Kill()
	_, err = os.Stat(first.Socket)
	check(t, err)
	first.Restart()
}

func TestSocketPathWillDoAsHost(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	g.Send(0, "key", "payload")
	s := g.Start()
	out, err := exec.Command("curl", append(curl(s.Socket, "pull", `{"wait": "1m"}`), "-H", "Host: "+s.Socket)...).CombinedOutput()
	contains(t, string(out), `"payload"`)
	check(t, err)
}

func TestWorkerOfAnotherUserInTheSocketsGroupConnects(t *testing.T) {
	t.Parallel()
	root, gid := os.Geteuid() == 0, uint32(os.Getegid())
	if root {
		gid = 4242
	}
	g := rig.New(t, 1)
	g.Send(0, "key", "payload")
	s := g.Start(fmt.Sprint("--socket-group=", gid))
	check(t, os.Chmod(filepath.Dir(s.Socket), 0o755))
	var stat syscall.Stat_t
	check(t, syscall.Stat(s.Socket, &stat))
	equal(t, "the socket's group", stat.Gid, gid)
	equal(t, "the socket's mode", stat.Mode&0o777, 0o660)

	worker := exec.Command("curl", curl(s.Socket, "pull", `{"wait": "1m"}`)...)
	if root {
		worker.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4243, Gid: gid}}
	} else {
		t.Log("the worker is the sidecar's own user: being another takes root")
	}
	out, err := worker.CombinedOutput()
	contains(t, string(out), `"payload"`)
	check(t, err)
}
