//go:build kafka && history

package upgrade

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// released is the path of the last release's binary.
var released string

func TestMain(m *testing.M) {
	build := exec.Command(filepath.Join("..", "..", "scripts", "released.sh"), "build")
	build.Stderr = os.Stderr
	path, err := build.Output()
	if err != nil {
		log.Fatalf("build the last release: %v", err)
	}
	released = strings.TrimSpace(string(path))
	kafkatest.RunAtOnce(8)
	m.Run()
}

// runReleased is Group.Run with the last release.
func runReleased(t *testing.T, g *rig.Group, args ...string) rig.Result {
	t.Helper()
	return rig.Run(t, rig.Command{Binary: released, Args: args, Env: g.Env()})
}

// upgrade starts today's binary in the place of a sidecar, which it stops if it still runs.
func upgrade(t *testing.T, s *rig.Sidecar) {
	t.Helper()
	s.Options.Binary = kafkatest.Binary(t)
	s.Restart()
	s.WaitJoined()
}

// wantAllOf requires that a decoded JSON value has all that the release's has.
// Its objects may have more fields.
func wantAllOf(t *testing.T, path string, got, old any) {
	t.Helper()
	switch old := old.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for name, value := range old {
			wantAllOf(t, path+"."+name, object[name], value)
		}
	case []any:
		list, _ := got.([]any)
		if len(list) != len(old) {
			t.Fatalf("%s has %d elements, and %d in the release", path, len(list), len(old))
		}
		for i := range old {
			wantAllOf(t, fmt.Sprintf("%s[%d]", path, i), list[i], old[i])
		}
	default:
		if got != old {
			t.Errorf("%s is %.80v, and %.80v in the release", path, got, old)
		}
	}
}
