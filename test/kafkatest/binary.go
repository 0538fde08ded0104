package kafkatest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Binary is the path of cmd/keyfan, built once per test process, with the race
// detector where the test has it. KEYFAN_TEST_BINARY names another.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("KEYFAN_TEST_BINARY"); path != "" {
		return path
	}
	return built(t, race)
}

// BulkBinary is Binary for a test that moves many records. The race detector makes
// that several times slower, so the sidecar has it only if the test does.
func BulkBinary(t testing.TB) string {
	t.Helper()
	if _, benchmark := t.(*testing.B); benchmark {
		return Binary(t)
	}
	return built(t, race)
}

// PlainBinary is a build of cmd/keyfan without the race detector, which multiplies its memory.
func PlainBinary(t testing.TB) string {
	t.Helper()
	return built(t, false)
}

func built(t testing.TB, race bool) string {
	t.Helper()
	path, err := builds[race]()
	if err != nil {
		t.Fatalf("build cmd/keyfan: %v", err)
	}
	return path
}

// packageDir is the folder of the package under test, read before a test can leave it.
var packageDir, _ = os.Getwd()

// builds are with the race detector, and without.
var builds = map[bool]func() (string, error){
	true:  sync.OnceValues(func() (string, error) { return build(true) }),
	false: sync.OnceValues(func() (string, error) { return build(false) }),
}

func build(race bool) (string, error) {
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}")
	list.Dir = packageDir
	out, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := strings.TrimSpace(string(out))
	if err := openSources(root); err != nil {
		return "", err
	}

	// Test processes share the file, so that only the first of them links it.
	path := filepath.Join(root, "bin", "test", "keyfan")
	if race {
		path = filepath.Join(root, "bin", "test-race", "keyfan")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-race="+strconv.FormatBool(race), "-o", path, "./cmd/keyfan")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
}

// openSources opens the module's folders. Go's test cache notes what a test
// opens, so a change to any file in them runs the test again.
func openSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && (entry.Name() == "bin" || entry.Name()[0] == '.') {
			return filepath.SkipDir
		}
		return err
	})
}
