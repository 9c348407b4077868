// Package build says which version of Hookwheel is running.
package build

import "runtime/debug"

// release is set by the linker in packaged builds.
var release string

// Version returns the release, or else the tag or commit that the go command stamped into the binary.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
