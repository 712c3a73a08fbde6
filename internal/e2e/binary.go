// Package e2e tests hlb as its users meet it: the real binary, in its own
// process, in front of applications on loopback.
//
// A package that uses the harness calls Main from its TestMain.
package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. Only a test that fails takes this long.
const Patience = 60 * time.Second

var buildDir string

// Main runs a package's tests, and then removes the binary that they shared.
func Main(m *testing.M) {
	m.Run()
	if buildDir != "" {
		os.RemoveAll(buildDir)
	}
}

// Binary returns the path of hlb, and builds it on first use. It has the race
// detector if the test does.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	// The test cache watches what a test lists, and this test depends on every source file.
	for _, dir := range []string{"cmd", "internal", "proxy", "pool", "checker", "drain"} {
		if err := filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	if buildDir, err = os.MkdirTemp("", "hlb-binary-"); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "hlb")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", fmt.Sprintf("-race=%t", racing()), "-o", path, "./cmd/hlb")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build hlb: %w\n%s", err, output)
	}
	return path, nil
})

func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Eventually waits until condition holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
