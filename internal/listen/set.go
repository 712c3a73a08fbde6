// Package listen binds the daemon's sockets, and keeps them open through
// reloads and upgrades so that no connection is ever refused.
package listen

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/hlb/hlb/internal/api"
)

// Spec is a socket as the config asks for it.
type Spec struct {
	Kind    api.ListenerKind `json:"kind"`
	Address string           `json:"address"`
}

// Socket is a bound Spec. Packets is set for QUIC, and Listener otherwise.
type Socket struct {
	Spec
	Listener net.Listener
	Packets  net.PacketConn
}

// Addr returns the bound address.
func (s *Socket) Addr() net.Addr {
	if s.Packets != nil {
		return s.Packets.LocalAddr()
	}
	return s.Listener.Addr()
}

// AddrPort returns the bound address, or zero for a Unix socket.
func (s *Socket) AddrPort() netip.AddrPort {
	if addr, ok := s.Addr().(interface{ AddrPort() netip.AddrPort }); ok {
		return netip.AddrPortFrom(addr.AddrPort().Addr().Unmap(), addr.AddrPort().Port())
	}
	return netip.AddrPort{}
}

// SyscallConn implements syscall.Conn.
func (s *Socket) SyscallConn() (syscall.RawConn, error) {
	if s.Packets != nil {
		return s.Packets.(syscall.Conn).SyscallConn()
	}
	return s.Listener.(syscall.Conn).SyscallConn()
}

// Close closes this process's descriptor. A Unix socket's file stays.
func (s *Socket) Close() {
	if s.Packets != nil {
		s.Packets.Close()
	} else {
		s.Listener.Close()
	}
}

// Adopt makes a Socket of a descriptor, which it closes.
func Adopt(spec Spec, f *os.File) (*Socket, error) {
	defer f.Close()
	s := &Socket{Spec: spec}
	var err error
	if spec.Kind == api.ListenQUIC {
		s.Packets, err = net.FilePacketConn(f)
	} else {
		s.Listener, err = net.FileListener(f)
	}
	return s, err
}

// Plan leads from one set of IP sockets to the next. Until its owner has
// closed either Fresh or Dropped, both sets are bound.
type Plan struct {
	// Sockets is the next set.
	Sockets []*Socket
	// Fresh are those of Sockets that the plan opened.
	Fresh []*Socket
	// Dropped are the current sockets that the next set lacks.
	Dropped []*Socket
}

// Prepare binds what specs needs beyond current. With quic, each HTTPS listener
// gets a UDP socket on the same port. On failure nothing has changed, and the
// error has a line for each address at fault.
func Prepare(current []*Socket, specs []Spec, quic bool) (*Plan, error) {
	p := &Plan{Dropped: slices.Clone(current)}
	err := p.add(specs)
	if err == nil && quic {
		specs = nil
		for _, s := range p.Sockets {
			if s.Kind == api.ListenHTTPS {
				host, _, _ := net.SplitHostPort(s.Address)
				specs = append(specs, Spec{api.ListenQUIC, net.JoinHostPort(host, strconv.Itoa(int(s.AddrPort().Port())))})
			}
		}
		err = p.add(specs)
	}
	if err != nil {
		p.Abandon()
		return nil, err
	}
	return p, nil
}

// Abandon closes what the plan opened.
func (p *Plan) Abandon() {
	for _, s := range p.Fresh {
		s.Close()
	}
}

func (p *Plan) add(specs []Spec) error {
	// Keeping comes first, so that binding knows which sockets are on their way out.
	sockets := make([]*Socket, len(specs))
	for i, spec := range specs {
		if at := slices.IndexFunc(p.Dropped, func(s *Socket) bool { return s.Spec == spec }); at >= 0 {
			sockets[i] = p.Dropped[at]
			p.Dropped = slices.Delete(p.Dropped, at, at+1)
		}
	}
	var failures []error
	for i, spec := range specs {
		if sockets[i] == nil {
			s, err := bind(spec, p.Dropped)
			if err != nil {
				failures = append(failures, explain(spec, err))
				continue
			}
			sockets[i], p.Fresh = s, append(p.Fresh, s)
		}
		p.Sockets = append(p.Sockets, sockets[i])
	}
	return errors.Join(failures...)
}
