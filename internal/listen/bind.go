package listen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/handover"
)

// bind opens spec, even if one of the leaving sockets still has its port.
func bind(spec Spec, leaving []*Socket) (*Socket, error) {
	_, port, _ := net.SplitHostPort(spec.Address)
	var config net.ListenConfig
	for _, old := range leaving {
		if (old.Kind == api.ListenQUIC) != (spec.Kind == api.ListenQUIC) || strconv.Itoa(int(old.AddrPort().Port())) != port {
			continue
		}
		if old.Address == spec.Address {
			// Only its use changes. Sharing the socket keeps the connections in its queue.
			f, err := handover.Duplicate(old)
			if err != nil {
				return nil, err
			}
			return Adopt(spec, f)
		}
		// The addresses may overlap, as :80 and 127.0.0.1:80 do. The port is shared
		// only for this moment, or a second daemon could bind it unnoticed.
		sharePort(old, true)
		defer sharePort(old, false)
		config.Control = func(_, _ string, raw syscall.RawConn) error {
			setReusePort(raw, true)
			return nil
		}
	}

	s := &Socket{Spec: spec}
	var err error
	if spec.Kind == api.ListenQUIC {
		s.Packets, err = config.ListenPacket(context.Background(), "udp"+family(spec.Address), spec.Address)
	} else {
		// Multipath TCP is Go's default for listeners. It slows every accept, and
		// lacks some socket options.
		config.SetMultipathTCP(false)
		s.Listener, err = config.Listen(context.Background(), "tcp"+family(spec.Address), spec.Address)
	}
	if err != nil {
		return nil, err
	}
	sharePort(s, false)
	return s, nil
}

// family keeps 0.0.0.0 and [::] to their own protocol, so that both can be
// listed. An address with no host takes both.
func family(address string) string {
	addr, err := netip.ParseAddrPort(address)
	switch {
	case err != nil:
		return ""
	case addr.Addr().Unmap().Is4():
		return "4"
	}
	return "6"
}

func sharePort(s *Socket, share bool) {
	if raw, err := s.SyscallConn(); err == nil {
		setReusePort(raw, share)
	}
}

// setReusePort reports no error: the bind that needs it does.
func setReusePort(raw syscall.RawConn, on bool) {
	value := 0
	if on {
		value = 1
	}
	_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, value) })
}

// explain says what to do about a failure to bind.
func explain(spec Spec, err error) error {
	_, port, _ := net.SplitHostPort(spec.Address)
	var mend string
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		mend = fmt.Sprintf("the address is already in use; stop the program that has it (`sudo lsof -i :%s` or `sudo ss -tulpn` names it), "+
			"or choose another port", port)
	case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EPERM):
		mend = "permission denied; a port below 1024 needs CAP_NET_BIND_SERVICE: use the packaged systemd unit, " +
			"run `sudo setcap cap_net_bind_service=+ep $(which hlb)`, or choose a port from 1024 up"
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		mend = fmt.Sprintf("this machine does not have that address; name one that it has, or write \":%s\" for all of them", port)
	default:
		return fmt.Errorf("cannot listen on %s (%s): %w", spec.Address, spec.Kind, err)
	}
	return fmt.Errorf("cannot listen on %s (%s): %s", spec.Address, spec.Kind, mend)
}
