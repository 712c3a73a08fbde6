package speed

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
)

const smallPath = "/api/users/4173"

// trial is one proxy, freshly started, on one row.
type trial struct {
	*bench
	row
	ctx    context.Context
	proxy  *rig.Proxy
	facts  facts
	target load.Target
	// giveWay returns once the other trials of the round have had a turn.
	giveWay func() (resumed bool)
}

// try runs one trial from start to finish.
func (b *bench) try(ctx context.Context, r row, program rig.Program, giveWay func() bool) (_ sample, err error) {
	// Only a proxy that hangs comes near this limit.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute+20*(b.Warmup+b.Duration+b.Settle))
	var backends sync.WaitGroup
	defer backends.Wait()
	defer cancel()

	t := &trial{bench: b, row: r, ctx: ctx, giveWay: giveWay}
	if t.request.Path == "" {
		t.request = load.Request{Path: smallPath, Want: len(load.Small)}
	}
	if t.proxy, err = b.rig.NewProxy(program); err != nil {
		return nil, err
	}
	defer t.proxy.Close()
	t.proxy.CPUs = b.cpus[:1]
	if r.setup.TwoCores {
		t.proxy.CPUs = b.cpus[:2]
	}
	// The load keeps off the proxy's cores, if that leaves it any.
	others := b.cpus[len(t.proxy.CPUs):]
	if len(others) == 0 {
		others = b.cpus[1:]
	}
	if err := rig.Confine(others); err != nil {
		return nil, err
	}
	t.facts = facts{setup: r.setup, Addr: t.proxy.Addr, Dir: t.proxy.Dir, Cert: b.rig.Cert, Cores: len(t.proxy.CPUs)}
	if err := t.startBackends(&backends); err != nil {
		return nil, err
	}
	if err := t.startProxy(); err != nil {
		return nil, err
	}
	s, err := r.measure(t)
	if isSkip(err) {
		return nil, err
	}
	return s, t.proxy.Explain(err)
}

func (t *trial) startBackends(running *sync.WaitGroup) error {
	serve := load.Serve
	if t.setup.GRPC {
		serve = load.ServeGRPC
	}
	for i := range cmp.Or(t.setup.Nodes, defaultNodes) {
		network, address := "tcp", "127.0.0.1:0"
		if t.setup.Unix {
			network, address = "unix", filepath.Join(t.proxy.Dir, fmt.Sprintf("node-%d.sock", i))
		}
		l, err := net.Listen(network, address)
		if err != nil {
			return err
		}
		t.facts.Backends = append(t.facts.Backends, l.Addr().String())
		running.Go(func() { serve(t.ctx, l) })
	}
	return nil
}

// startProxy returns once the proxy answers the row's request rightly.
func (t *trial) startProxy() error {
	t.target = load.Target{Addr: t.proxy.Addr}
	if t.setup.TLS {
		t.target.TLS = t.rig.CA.Client(rig.Host)
		// Every proxy does the same work in a handshake: the one key exchange
		// that all of them have, and a ticket that is never used.
		t.target.TLS.CurvePreferences = []tls.CurveID{tls.X25519}
		t.target.TLS.ClientSessionCache = forgetful{}
	}
	config, err := t.facts.config(t.proxy.Kind)
	if err := errors.Join(err, t.facts.writeFiles()); err != nil {
		return err
	}
	if err := t.proxy.Start(t.ctx, config); err != nil {
		return err
	}
	// The peers take their nodes to be ready from the start.
	if t.proxy.Kind == rig.HLB {
		if err := t.proxy.AwaitReady(t.ctx); err != nil {
			return t.proxy.Explain(err)
		}
	}
	return t.proxy.Explain(rig.Await(t.ctx, 20*time.Second, func() error {
		_, err := t.fetch()
		return err
	}))
}

// fetch makes the row's request on a new connection, with a client that is
// stricter than the fast ones.
func (t *trial) fetch() (http.Header, error) {
	transport := &http.Transport{TLSClientConfig: t.target.TLS.Clone(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	header, trailer, err := t.request.Fetch(t.ctx, t.target, transport)
	if err == nil && t.setup.GRPC && trailer.Get("Grpc-Status") != "0" {
		err = fmt.Errorf("the gRPC status is %q", trailer.Get("Grpc-Status"))
	}
	return header, err
}

// forgetful is a session cache that makes servers issue tickets, and keeps none.
type forgetful struct{}

func (forgetful) Get(string) (*tls.ClientSessionState, bool) { return nil, false }
func (forgetful) Put(string, *tls.ClientSessionState)        {}

// dialer returns the kind of client that the row calls for.
func (t *trial) dialer() load.Dialer {
	switch {
	case t.setup.WebSocket:
		return load.WebSocket(t.target)
	case t.setup.HTTP3:
		return load.HTTP3(t.target, t.request, streamsEach)
	default:
		return load.HTTP1(t.target, t.request)
	}
}

// during runs a load, and returns what it and the proxy did within the window.
func (t *trial) during(run func(load.Window) (load.Result, error)) (sample, error) {
	family, err := t.proxy.Family()
	if err != nil {
		return nil, err
	}
	stopProfile, err := t.startProfile()
	if err != nil {
		return nil, err
	}
	var spent, opened time.Duration
	var clockErr error
	readClock := func() time.Duration {
		now, err := family.CPUTime()
		clockErr = cmp.Or(clockErr, err)
		return now
	}
	result, err := t.inTurns(load.Window{
		Warmup: t.Warmup, Duration: t.Duration,
		Opened: func() { opened = readClock() },
		Closed: func() { spent += readClock() - opened },
	}, run)
	bytes, memoryErr := family.Memory()
	if err := errors.Join(err, clockErr, memoryErr, stopProfile()); err != nil {
		return nil, err
	}
	if len(result.Latencies) == 0 {
		return nil, errors.New("no call ended within the window")
	}
	return sample{
		cpuPerCall: micros(spent) / float64(len(result.Latencies)),
		busy:       100 * float64(spent) / float64(result.Elapsed),
		throughput: result.Rate(),
		p50:        micros(result.Percentile(50)),
		p99:        micros(result.Percentile(99)),
		p999:       micros(result.Percentile(99.9)),
		memory:     float64(bytes) / 1e6,
	}, nil
}

// drive opens the row's connections and loads them. See load.Crowd.Drive.
func (t *trial) drive(dial load.Dialer, rate float64) (sample, error) {
	crowd, err := load.Gather(t.ctx, dial, t.setup.connections())
	if err != nil {
		return nil, err
	}
	defer crowd.Close()
	return t.during(func(w load.Window) (load.Result, error) {
		return crowd.Drive(t.ctx, min(len(crowd), defaultConnections), rate, w)
	})
}
