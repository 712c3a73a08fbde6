package api

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// SystemSocket is where the packaged service listens.
const SystemSocket = "/run/hlb/admin.sock"

// maxSocketPath is the longest path that a Unix socket can have on both Linux
// and macOS, less the process id that an upgrade appends.
const maxSocketPath = 103 - len(".4194304")

const socketName = "admin.sock"

// UserStateDir is hlb's folder among the user's state.
func UserStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "hlb"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(home, ".local", "state", "hlb"), nil
}

// PrepareDefaultSocket returns the path for a daemon whose config names none,
// and makes its folder.
func PrepareDefaultSocket() (string, error) {
	if dir, _, _ := strings.Cut(os.Getenv("RUNTIME_DIRECTORY"), ":"); dir != "" {
		return filepath.Join(dir, socketName), nil
	}
	var failures []error
	for _, path := range userSockets() {
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			err = errors.Join(checkOwnFolder(filepath.Dir(path)), unix.Access(filepath.Dir(path), unix.W_OK))
		}
		if err == nil {
			return path, nil
		}
		failures = append(failures, err)
	}
	return "", fmt.Errorf("no place for the admin socket; set socket in the admin block: %w", errors.Join(failures...))
}

// userSockets lists the places for the user's own socket, best first.
// XDG_RUNTIME_DIR is not among them: it goes at logout, and cron lacks it.
func userSockets() []string {
	var paths []string
	if dir, err := UserStateDir(); err == nil {
		if path := filepath.Join(dir, socketName); len(path) <= maxSocketPath {
			paths = append(paths, path)
		}
	}
	return append(paths, filepath.Join(os.TempDir(), "hlb-"+strconv.Itoa(os.Getuid()), socketName))
}

// defaultSockets lists where a client looks, in order.
func defaultSockets() []string {
	var paths []string
	for _, path := range userSockets() {
		if err := checkOwnFolder(filepath.Dir(path)); err == nil || errors.Is(err, fs.ErrNotExist) {
			paths = append(paths, path)
		}
	}
	// A systemd user unit with RuntimeDirectory=hlb.
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		paths = append(paths, filepath.Join(dir, "hlb", socketName))
	}
	return append(paths, SystemSocket)
}

// checkOwnFolder refuses a folder in which another user could plant a socket.
func checkOwnFolder(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	foreign := int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid()
	if foreign || (info.IsDir() && info.Mode().Perm()&0o002 != 0) {
		return fmt.Errorf("%s is open to another user", dir)
	}
	return nil
}
