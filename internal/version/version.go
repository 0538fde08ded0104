// Package version tells which release of keyfan is running.
package version

import "runtime/debug"

// version is set for a release with
// -ldflags "-X github.com/keyfan/keyfan/internal/version.version=v1.2.3".
var version string

const module = "github.com/keyfan/keyfan"

// String returns the release, or else the module version that Go recorded in
// the program, or else "devel".
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
