// Package procstat reads what Linux says about a running process.
package procstat

import (
	"fmt"
	"os"
	"strings"
)

// PeakMiB is the highest resident memory since the process started. It is not
// taken from rusage, which counts the parent's memory before exec.
func PeakMiB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(field, &kib)
	return kib / 1024, err
}
