package program

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/keyfan/keyfan/proxy/client"
	"github.com/keyfan/keyfan/test/kafkatest"
)

func TestOrphansLeaveNoZombies(t *testing.T) {
	// A subreaper inherits orphans as a container's first process does.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) })
	orphan := strings.TrimSpace(output(t, client.Task{}, "sleep 0.2 >/dev/null 2>&1 & echo $!"))
	kafkatest.Eventually(t, "the end of process "+orphan, func() bool {
		_, err := os.Stat("/proc/" + orphan)
		return err != nil
	})
}
