package proxy

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// trySpill opens a spill, and returns its limit, or 0 for none, and the log.
func trySpill(t *testing.T, size int64, dir, fallback string) (limit int64, log string, err error) {
	t.Helper()
	var out strings.Builder
	file, err := Config{Spill: size, SpillDir: dir, Logger: slog.New(slog.NewTextHandler(&out, nil))}.openSpill(fallback)
	if file != nil {
		limit = file.Limit()
		file.Close()
	}
	return limit, out.String(), err
}

func TestAFolderGivenByNameMustWork(t *testing.T) {
	good := t.TempDir()
	if limit, log, err := trySpill(t, 1<<20, good, "absent"); limit != 1<<20 || err != nil {
		t.Errorf("a good folder: limit %d, log %q, error %v", limit, log, err)
	}
	file := filepath.Join(good, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for dir, why := range map[string]string{filepath.Join(good, "absent"): "no such file or directory", file: "not a directory"} {
		want := fmt.Sprintf("spill-dir %q cannot be used: %s", dir, why)
		if _, _, err := trySpill(t, 1<<20, dir, good); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if limit, log, err := trySpill(t, 0, dir, good); limit != 0 || log != "" || err != nil {
			t.Errorf("with the spill off: limit %d, log %q, error %v", limit, log, err)
		}
	}
}

func TestAnUnusableDefaultFolderTurnsTheSpillOff(t *testing.T) {
	limit, log, err := trySpill(t, 1<<20, "", filepath.Join(t.TempDir(), "absent"))
	if limit != 0 || err != nil || strings.Count(log, "\n") != 1 || !strings.Contains(log, "the spill is off") {
		t.Errorf("limit %d, log %q, error %v", limit, log, err)
	}
}

func TestASpillThatTheDiskCutsDownSaysSo(t *testing.T) {
	limit, log, err := trySpill(t, math.MaxInt64, t.TempDir(), "")
	if limit == 0 || err != nil || !strings.Contains(log, "half of what is free") {
		t.Errorf("limit %d, log %q, error %v", limit, log, err)
	}
}
