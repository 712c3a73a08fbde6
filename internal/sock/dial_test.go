package sock

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestEveryKindOfAddressIsReachedOrRefused(t *testing.T) {
	t.Parallel()
	same := func(address string) string { return address }
	for name, c := range map[string]struct {
		network, listen string
		spell           func(string) string
		refusal         syscall.Errno
	}{
		"IPv4":   {"tcp", "127.0.0.1:0", same, syscall.ECONNREFUSED},
		"IPv6":   {"tcp", "[::1]:0", same, syscall.ECONNREFUSED},
		"mapped": {"tcp", "127.0.0.1:0", strings.NewReplacer("127.0.0.1", "[::ffff:127.0.0.1]").Replace, syscall.ECONNREFUSED},
		"name":   {"tcp", "127.0.0.1:0", strings.NewReplacer("127.0.0.1", "localhost").Replace, syscall.ECONNREFUSED},
		"path":   {"unix", filepath.Join(t.TempDir(), "s"), same, syscall.ENOENT},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := net.Listen(c.network, c.listen)
			if err != nil {
				t.Skip(err)
			}
			address := c.spell(l.Addr().String())
			conn, err := Dial(t.Context(), c.network, address, generous)
			check(t, err)
			defer conn.Close()
			peer, err := l.Accept()
			check(t, err)
			defer peer.Close()
			say(peer, "x")
			if input, err := conn.Peek(generous); string(input) != "x" {
				t.Errorf("got %q, %v", input, err)
			}
			l.Close()
			if _, err := Dial(t.Context(), c.network, address, generous); !errors.Is(err, c.refusal) {
				t.Errorf("with nothing listening: %v", err)
			}
		})
	}
}

func TestADialToAFullBacklogWaits(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	raw, err := l.(*net.TCPListener).SyscallConn()
	check(t, err)
	check(t, raw.Control(func(fd uintptr) { check(t, unix.Listen(int(fd), 1)) }))
	dial := func(ctx context.Context, timeout time.Duration) error {
		c, err := Dial(ctx, "tcp", l.Addr().String(), timeout)
		if err == nil {
			t.Cleanup(c.Close)
		}
		return err
	}
	for i := 0; i < 10 && err == nil; i++ {
		err = dial(t.Context(), 50*time.Millisecond)
	}
	if netErr, ok := errors.AsType[net.Error](err); !ok || !netErr.Timeout() {
		t.Fatalf("past the backlog: %v", err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if dial(ctx, time.Hour) == nil {
		t.Error("a cancelled dial succeeded")
	}

	time.AfterFunc(20*time.Millisecond, func() {
		for peer, err := l.Accept(); err == nil; peer, err = l.Accept() {
			peer.Close()
		}
	})
	check(t, dial(t.Context(), generous))
}
