package proxy

import (
	"strings"
	"testing"
)

func TestAFolderInMemoryIsUsedOnlyByName(t *testing.T) {
	const tmpfs = "/dev/shm"
	limit, log, err := trySpill(t, 1<<20, "", tmpfs)
	if limit != 0 || err != nil || strings.Count(log, "\n") != 1 || !strings.Contains(log, "held in memory") {
		t.Errorf("as the default: limit %d, log %q, error %v", limit, log, err)
	}
	limit, log, err = trySpill(t, 1<<20, tmpfs, "")
	if limit == 0 || err != nil || !strings.Contains(log, "held in memory") {
		t.Errorf("by name: limit %d, log %q, error %v", limit, log, err)
	}
}
