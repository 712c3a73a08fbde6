package sock

import (
	"fmt"
	"net"
	"net/netip"
	"time"
)

// Acceptor takes connections from a TCP listener.
type Acceptor struct{ listener *net.TCPListener }

// NewAcceptor leaves the listener with its owner, who ends Accept by closing it.
// Connections inherit TCP keep-alive from the listener, so its ListenConfig can
// save the system calls that set it on each.
func NewAcceptor(l net.Listener) (*Acceptor, error) {
	listener, ok := l.(*net.TCPListener)
	if !ok {
		return nil, fmt.Errorf("%T is not a TCP listener", l)
	}
	raw, err := listener.SyscallConn()
	if err == nil {
		err = raw.Control(tuneListener)
	}
	return &Acceptor{listener}, err
}

// Port returns the port that is listened on.
func (a *Acceptor) Port() uint16 { return a.listener.Addr().(*net.TCPAddr).AddrPort().Port() }

// Accept waits for a connection.
func (a *Acceptor) Accept() (*Conn, netip.Addr, error) {
	socket, err := a.listener.AcceptTCP()
	if err != nil {
		return nil, netip.Addr{}, err
	}
	conn, err := New(socket)
	return conn, socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr(), err
}

// Dial connects to a "tcp" or "unix" address.
func Dial(network, address string, timeout time.Duration) (*Conn, error) {
	conn, err := net.DialTimeout(network, address, timeout)
	if err != nil {
		return nil, err
	}
	return Wrap(conn)
}
