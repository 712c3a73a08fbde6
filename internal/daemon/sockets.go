package daemon

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/listen"
)

func socketSpecs(cfg *config.Config) []listen.Spec {
	var specs []listen.Spec
	for _, address := range cfg.Listen.HTTP {
		specs = append(specs, listen.Spec{Kind: api.ListenHTTP, Address: address})
	}
	for _, address := range cfg.Listen.HTTPS {
		specs = append(specs, listen.Spec{Kind: api.ListenHTTPS, Address: address})
	}
	if cfg.Admin.Listen != "" {
		specs = append(specs, listen.Spec{Kind: api.ListenAdmin, Address: cfg.Admin.Listen})
	}
	return specs
}

// challengeListeners picks the listeners that a CA is most likely to reach.
func challengeListeners(sockets []*listen.Socket) certs.Listeners {
	pick := func(kind api.ListenerKind, port uint16) (best netip.AddrPort) {
		for _, s := range sockets {
			if s.Kind == kind && (!best.IsValid() || s.AddrPort().Port() == port) {
				best = s.AddrPort()
			}
		}
		return best
	}
	return certs.Listeners{HTTP: pick(api.ListenHTTP, 80), HTTPS: pick(api.ListenHTTPS, 443)}
}

// switchSocketsLocked serves the plan's sockets, and closes the others.
// Connections that those accepted live on.
func (d *daemon) switchSocketsLocked(p *listen.Plan) {
	for _, s := range p.Dropped {
		d.closeSocketLocked(s)
		d.log.Info("stopped listening", zap.String("kind", string(s.Kind)), zap.Stringer("address", s.Addr()))
	}
	for _, s := range p.Sockets {
		if d.closers[s] == nil {
			d.closers[s] = d.serveSocket(s)
			d.log.Info("listening", zap.String("kind", string(s.Kind)), zap.Stringer("address", s.Addr()))
		}
	}
}

// closeSocketsLocked stops taking connections on the sockets of some kinds.
func (d *daemon) closeSocketsLocked(kinds ...api.ListenerKind) {
	for _, s := range d.sockets {
		if slices.Contains(kinds, s.Kind) {
			d.closeSocketLocked(s)
		}
	}
}

func (d *daemon) closeSocketLocked(s *listen.Socket) {
	if closer := d.closers[s]; closer != nil {
		closer()
	} else {
		s.Close() // inherited, and never served
	}
	delete(d.closers, s)
}

// serveSocket starts serving s, and returns the way to stop.
func (d *daemon) serveSocket(s *listen.Socket) (closer func()) {
	report := func(err error) {
		if err != nil && !errors.Is(err, net.ErrClosed) {
			d.announce(zap.ErrorLevel, "listener", "the listener on "+s.Addr().String()+" failed", zap.Error(err))
		}
	}
	switch s.Kind {
	case api.ListenAdmin:
		guarded := d.admin.guard.Listener(s.Listener)
		d.accepting.Go(func() { d.admin.serve(d.admin.remote, guarded) })
		return func() { guarded.Close() }
	case api.ListenQUIC:
		// All connections share the socket, so it stays open until they have ended,
		// and only one process at a time can read it.
		ctx, retire := context.WithCancel(context.Background())
		d.quicSockets.Add(1)
		d.accepting.Go(func() {
			defer d.quicSockets.Add(-1)
			defer s.Close()
			if d.elders.await(ctx, func(status *api.Status) bool { return status.Address(api.ListenQUIC) == "" }) {
				report(d.proxy.ServeQUIC(ctx, s.Packets))
			}
		})
		return retire
	default:
		// Until Serve returns it may have a connection that Retire would not know of.
		var serving sync.WaitGroup
		ctx, stop := context.WithCancel(context.Background())
		serving.Go(func() { report(d.proxy.Serve(ctx, s.Listener, s.Kind == api.ListenHTTPS)) })
		return func() {
			stop()
			serving.Wait()
			s.Close()
		}
	}
}
