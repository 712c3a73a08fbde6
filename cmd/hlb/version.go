package main

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"
)

// release is set by the linker in a packaged build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" && info.Main.Version != "(devel)" {
		return cmp.Or(strings.TrimPrefix(info.Main.Version, "v"), "devel")
	}
	return cmp.Or(release, "devel")
}

type versionCommand struct{}

func (versionCommand) Help() string {
	return `This is the binary's version; "hlb status" shows the running daemon's.

Example:

	hlb version --json`
}

func (versionCommand) Run(g *globals) error {
	build := struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	return g.print(build, func() { g.out.Linef("hlb %s (%s, %s)", build.Version, build.Go, build.Platform) })
}
