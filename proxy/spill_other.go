//go:build !linux

package proxy

// inMemory reports whether the files in dir take memory and not disk. Only
// Linux is known to keep /var/tmp there.
func inMemory(string) bool { return false }
