package proxy

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync"

	"github.com/quic-go/quic-go"
	"go.uber.org/zap/exp/zapslog"
	"golang.org/x/time/rate"

	"github.com/hlb/hlb/internal/http3"
	"github.com/hlb/hlb/internal/message"
)

// unprovenPerSecond bounds the QUIC handshakes that begin before the client has
// shown that its address is its own. Further clients spend a round trip on that.
const unprovenPerSecond = 200

// ServeQUIC serves HTTP/3 until ctx ends, then sends its clients elsewhere and
// returns nil when they are gone. Closing the socket cuts them. The socket is
// not read after the return, so that another process can take it over.
func (s *Server) ServeQUIC(ctx context.Context, socket net.PacketConn) error {
	transport := s.quicTransport(socket)
	defer transport.Close()
	listener, err := transport.Listen(http3.TLSConfig(s.tls), http3.Config(s.table.Load().clients.timeouts()))
	if err != nil {
		return fmt.Errorf("serving HTTP/3 on %s: %w", socket.LocalAddr(), err)
	}
	log := slog.New(zapslog.NewHandler(s.log.Core()))
	var conns sync.WaitGroup
	defer conns.Wait()
	defer listener.Close()
	for {
		conn, err := listener.Accept(ctx)
		switch {
		case err == nil:
			s.makeRoom(ctx)
			conns.Go(func() { s.serveHTTP3(ctx, conn, log) })
		case ctx.Err() != nil, errors.Is(err, net.ErrClosed):
			return nil
		default:
			return fmt.Errorf("serving HTTP/3 on %s: %w", socket.LocalAddr(), err)
		}
	}
}

func (s *Server) quicTransport(socket net.PacketConn) *quic.Transport {
	// With a key that outlasts the process, its successor can tell a client at
	// once that a connection is gone. No two sockets may share one (RFC 9000 21.11).
	key := hmac.New(sha256.New, s.table.Load().secret)
	fmt.Fprint(key, "QUIC stateless reset on ", socket.LocalAddr())
	unproven := rate.NewLimiter(unprovenPerSecond, unprovenPerSecond)
	port := udpAddress(socket.LocalAddr()).Port()
	return &quic.Transport{
		Conn:                socket,
		StatelessResetKey:   (*quic.StatelessResetKey)(key.Sum(nil)),
		VerifySourceAddress: func(net.Addr) bool { return !unproven.Allow() },
		ConnContext: func(ctx context.Context, info *quic.ClientInfo) (context.Context, error) {
			c := &client{server: s, port: port, secure: true}
			c.setPeer(udpAddress(info.RemoteAddr).Addr())
			return context.WithValue(ctx, clientKey{}, c), nil
		},
	}
}

func udpAddress(address net.Addr) netip.AddrPort { return address.(*net.UDPAddr).AddrPort() }

func (s *Server) serveHTTP3(ctx context.Context, q *quic.Conn, log *slog.Logger) {
	c := q.Context().Value(clientKey{}).(*client)
	c.setSubject(q.ConnectionState().TLS.PeerCertificates)
	front := &multiplexed{client: c}
	conn := http3.NewConn(q, front, s.table.Load().clients.timeouts(), log)
	front.conn, c.front = conn, front
	s.admit(c)
	defer s.forget(c)
	c.setFront(front) // in case the server is retiring already
	defer context.AfterFunc(ctx, conn.GoAway)()
	conn.Serve()
}

var nameAltSvc = []byte("Alt-Svc")

// advertiseHTTP3 tells a TLS client that the same port takes QUIC, for a day.
func (x *exchange) advertiseHTTP3(head *message.Response) {
	if x.table.clients.HTTP3 && x.client.secure {
		text := strconv.AppendUint(append(x.text, `h3=":`...), uint64(x.client.port), 10)
		head.Header = append(head.Header, message.Field{Name: nameAltSvc, Value: x.keep(append(text, `"; ma=86400`...))})
	}
}
