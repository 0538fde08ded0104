//go:build kafka

package isolation

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// spillInFolder jams a sidecar whose spill is in dir, and returns the path under
// /proc by which its file can still be opened.
func spillInFolder(t *testing.T, dir string) (j jam, file string) {
	t.Helper()
	w := stuckKey.backlog(t, small)
	j = holdOpen(w, w.start(small, fmt.Sprintf("spill_dir: %q", dir)), 1)
	wantSpilled(t, j)
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", j.sidecar.PID()))
	check(t, err)
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.Contains(target, dir+"/") {
			return j, link
		}
	}
	t.Fatalf("the sidecar has no file open in %s", dir)
	return j, ""
}

func TestTheSpillHoldsNoPayloadAndEndsWithTheProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j, file := spillInFolder(t, dir)
	data, err := os.ReadFile(file)
	check(t, err)
	if len(data) < small.backlog/2 {
		t.Fatalf("the file has %d bytes of a backlog of %d", len(data), small.backlog)
	}
	// Every value has each of these pieces.
	for at := 0; at+16 < small.valueBytes; at += kib {
		if bytes.Contains(data, j.padding[at:at+16]) {
			t.Fatalf("the file holds the payload's bytes from %d on", at)
		}
	}
	j.sidecar.Kill()
	names, err := os.ReadDir(dir)
	check(t, err)
	if len(names) > 0 {
		t.Errorf("SIGKILL left %v", names)
	}
}

func TestADamagedSpillLosesNothing(t *testing.T) {
	t.Parallel()
	j, file := spillInFolder(t, t.TempDir())
	check(t, os.WriteFile(file, make([]byte, small.backlog/2), 0o600))
	j.drain()
	if j.sidecar.Metric("keyfan_spill_failures_total") == 0 {
		t.Error("no failure was counted")
	}
	if lines := strings.Count(j.sidecar.Log(), "the spill failed"); lines != 1 {
		t.Errorf("%d log lines tell of the failure, want 1", lines)
	}
}
