package main

import (
	"cmp"
	"runtime/debug"
)

// version is set in a release by -ldflags "-X main.version=v1.2.3".
var version string

// buildVersion is otherwise the module's version, which names the commit.
func buildVersion() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(version, module, "(devel)")
}
