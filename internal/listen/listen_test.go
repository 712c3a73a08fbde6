package listen

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/state"
)

var anyPort = Spec{api.ListenHTTP, "127.0.0.1:0"}

func prepare(t *testing.T, current []*Socket, quic bool, specs ...Spec) *Plan {
	t.Helper()
	p, err := Prepare(current, specs, quic)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Abandon)
	return p
}

// fixed returns a socket as if its port had been written in the config.
func fixed(t *testing.T) *Socket {
	s := prepare(t, nil, false, anyPort).Sockets[0]
	s.Address = s.Addr().String()
	return s
}

func dial(t *testing.T, address string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
}

func accept(t *testing.T, s *Socket) {
	t.Helper()
	conn, err := s.Listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestUnchangedSocketsAreKept(t *testing.T) {
	first := prepare(t, nil, false, anyPort, anyPort, Spec{api.ListenAdmin, "127.0.0.1:0"})
	next := prepare(t, first.Sockets, false, anyPort, anyPort)
	if len(next.Fresh) != 0 || next.Sockets[0] != first.Sockets[0] || next.Sockets[1] != first.Sockets[1] ||
		len(next.Dropped) != 1 || next.Dropped[0] != first.Sockets[2] {
		t.Errorf("plan %+v after %+v", next, first)
	}
}

func TestPortThatChangesItsUseKeepsItsQueue(t *testing.T) {
	old := fixed(t)
	dial(t, old.Address)
	next := prepare(t, []*Socket{old}, false, Spec{api.ListenHTTPS, old.Address})
	old.Close()
	accept(t, next.Sockets[0])
}

func TestAddressCanChangeToOneThatOverlapsIt(t *testing.T) {
	old := fixed(t)
	next := prepare(t, []*Socket{old}, false, Spec{api.ListenHTTP, fmt.Sprintf("localhost:%d", old.AddrPort().Port())})
	old.Close()
	dial(t, old.Address)
	accept(t, next.Sockets[0])
	if _, err := Prepare(nil, []Spec{old.Spec}, false); err == nil {
		t.Error("a second daemon could bind the port")
	}
}

func TestFailureNamesEachAddressAndReleasesTheRest(t *testing.T) {
	taken, alsoTaken, free := fixed(t), fixed(t), fixed(t)
	free.Close()
	_, err := Prepare(nil, []Spec{free.Spec, taken.Spec, alsoTaken.Spec}, false)
	for _, want := range []string{taken.Address, alsoTaken.Address, "already in use", "choose another port"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v lacks %q", err, want)
		}
	}
	prepare(t, nil, false, free.Spec)
}

func TestErrorsSayWhatToDo(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{syscall.EACCES: "setcap", syscall.EADDRNOTAVAIL: `":80"`} {
		err := explain(Spec{api.ListenHTTP, "192.0.2.1:80"}, &net.OpError{Err: os.NewSyscallError("bind", errno)})
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%v lacks %q", err, want)
		}
	}
}

func TestQUICFollowsThePortOfHTTPS(t *testing.T) {
	secure := Spec{api.ListenHTTPS, "127.0.0.1:0"}
	first := prepare(t, nil, true, anyPort, secure)
	if len(first.Sockets) != 3 || first.Sockets[2].Packets == nil || first.Sockets[2].AddrPort() != first.Sockets[1].AddrPort() {
		t.Fatalf("sockets %+v", first.Sockets)
	}
	if same := prepare(t, first.Sockets, true, anyPort, secure); len(same.Fresh)+len(same.Dropped) != 0 {
		t.Errorf("an unchanged config gave %+v", same)
	}
	if off := prepare(t, first.Sockets, false, anyPort, secure); len(off.Dropped) != 1 || off.Dropped[0].Kind != api.ListenQUIC {
		t.Errorf("turning QUIC off gave %+v", off)
	}
}

func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "hlb-") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "admin.sock")
}

func TestUnixSocketIsPrivateAndReplacesOnlyADeadOne(t *testing.T) {
	path := socketPath(t)
	first, err := Unix(path)
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	if _, err := Unix(path); err == nil || !strings.Contains(err.Error(), "is listening") {
		t.Errorf("taking a live socket: %v", err)
	}
	first.Close()
	second, err := Unix(path)
	if err != nil {
		t.Fatalf("replacing a dead socket: %v", err)
	}
	second.Close()
}

func TestUnixSocketRefusesBadPaths(t *testing.T) {
	path := socketPath(t)
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{path: "not a socket", path + strings.Repeat("x", 100): "the system allows"} {
		if _, err := Unix(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v lacks %q", err, want)
		}
	}
}

func TestPathHasOneOwner(t *testing.T) {
	path := socketPath(t)
	lock, err := LockPath(path)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if _, err := LockPath(path); !errors.Is(err, state.ErrLocked) {
		t.Errorf("second lock: %v", err)
	}
}
