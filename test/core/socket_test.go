package core

import (
	"os"
	"path/filepath"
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
