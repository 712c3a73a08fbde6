package listen

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/state"
)

// LockPath takes the sole right to a Unix socket's path, and makes its folder.
// Without it, two daemons that start together could each find the other's
// socket not yet listening, and replace it.
func LockPath(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, explainPath(path, err)
	}
	lock, err := state.Lock(path+".lock", os.O_RDONLY|os.O_CREATE|syscall.O_NOFOLLOW)
	if err != nil {
		return nil, explainPath(path, err)
	}
	return lock, nil
}

// Unix binds a socket that only this user can connect to. It replaces a socket
// that a dead process left, and nothing else.
func Unix(path string) (*Socket, error) {
	if longest := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > longest {
		return nil, explainPath(path, fmt.Errorf("the path has %d bytes, and the system allows %d", len(path), longest))
	}
	if err := removeStale(path); err != nil {
		return nil, explainPath(path, err)
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		// Linux gives the file this mode from its first instant. Others need the Chmod.
		return raw.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), 0o600) })
	}}
	l, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, explainPath(path, err)
	}
	if err := os.Chmod(path, 0o600); err != nil {
		l.Close()
		return nil, explainPath(path, err)
	}
	l.(*net.UnixListener).SetUnlinkOnClose(false)
	return &Socket{Spec: Spec{api.ListenAdminSocket, path}, Listener: l}, nil
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // nothing is there, or binding will say what is wrong
	}
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("a file that is not a socket has that name")
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
		return errors.New("another program is listening there")
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return err
	}
	return os.Remove(path)
}

func explainPath(path string, err error) error {
	return fmt.Errorf("admin socket %s: %w; set another path as socket in the admin block", path, err)
}
