// Package churn keeps hlb under a mixed load while its nodes, its configuration
// and its own process are replaced, and accounts for every request.
package churn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
	"github.com/hlb/hlb/internal/freeport"
)

// Traffic is the flags that both commands have.
type Traffic struct {
	Binary     string        `name:"hlb" type:"existingfile" placeholder:"FILE" help:"The hlb binary. By default it is built from this checkout."`
	Rate       int           `default:"2000" help:"Requests per second, one in five a POST."`
	Streams    int           `default:"20" help:"WebSockets to keep open, and as many event streams."`
	UploadMB   int           `name:"upload-mb" default:"500" help:"The size of the upload that is always in progress."`
	UploadTime time.Duration `default:"10s" help:"How long each upload takes."`
}

// Validate refuses a load that would prove nothing.
func (t Traffic) Validate() error {
	if min(t.Rate, t.Streams, t.UploadMB) < 1 {
		return errors.New("--rate, --streams and --upload-mb must be at least 1")
	}
	return nil
}

// stage is hlb in front of three nodes.
type stage struct {
	Traffic
	*ledger
	out           io.Writer
	rig           *rig.Rig
	hlb           *rig.Proxy
	nodes         []*node
	plain, secure load.Target
	// poolSettings is HCL for the pool's block.
	poolSettings string
	generation   int
	lastID       atomic.Uint64
}

var raceOrPanic = regexp.MustCompile(`(?s)(DATA RACE|panic).*`)

// perform sets a stage, runs a script on it, and gives the verdict.
func perform(ctx context.Context, t Traffic, poolSettings string, out io.Writer, script func(context.Context, *stage) error) (err error) {
	s := &stage{Traffic: t, ledger: newLedger(), out: out, poolSettings: poolSettings}
	if s.rig, err = rig.New(); err != nil {
		return err
	}
	defer s.rig.Close()
	for i := range 3 {
		n := &node{name: fmt.Sprint("api-", i+1), addr: freeport.Addr(), ledger: s.ledger}
		if err := n.start(); err != nil {
			return err
		}
		defer func() { n.stop() }()
		s.nodes = append(s.nodes, n)
	}
	if err := s.startHLB(ctx); err != nil {
		return err
	}
	err = errors.Join(script(ctx, s), s.verdict(out))
	if crash := raceOrPanic.FindString(s.hlb.Stderr()); crash != "" {
		err = errors.Join(err, fmt.Errorf("hlb's log says: %.8000s", crash))
	}
	return s.hlb.Explain(err)
}

func (s *stage) startHLB(ctx context.Context) error {
	program, err := s.rig.HLB(ctx, s.Binary)
	if err != nil {
		return err
	}
	if s.hlb, err = s.rig.NewProxy(program); err != nil {
		return err
	}
	s.plain = load.Target{Addr: s.hlb.Addr}
	s.secure = load.Target{Addr: freeport.Addr(), TLS: s.rig.CA.Client(rig.Host)}
	if err := s.hlb.Start(ctx, s.config()); err != nil {
		return err
	}
	return s.hlb.Explain(s.hlb.AwaitReady(ctx))
}

func (s *stage) config() rig.Config {
	pool := []string{s.poolSettings}
	for _, n := range s.nodes {
		pool = append(pool, fmt.Sprintf("node %q { address = %q }", n.name, n.addr))
	}
	return rig.Config{Text: fmt.Sprintf(`
state_dir = "state"
admin { socket = %q }
log { access = "access.log" }
listen {
  http  = [%q]
  https = [%q]
}
pool "api" {
  %s
}
site "*" {
  cleartext = true
  tls {
    cert = %q
    key  = %q
  }
  response_headers {
    set = { "X-Generation" = "%d" }
  }
  route "/" { pool = "api" }
}
`, s.hlb.AdminSocket(), s.plain.Addr, s.secure.Addr, strings.Join(pool, "\n  "), s.rig.Cert.CertFile, s.rig.Cert.KeyFile, s.generation)}
}

// underLoad runs act while the clients are at work. When it returns, they have
// finished and closed their connections.
func (s *stage) underLoad(ctx context.Context, act func() error) error {
	ctx, stop := context.WithCancel(ctx)
	var clients sync.WaitGroup
	due := make(chan time.Time)
	// Enough that each has a tenth of a second between requests, so that the
	// rate holds while some of them wait.
	for i := range max(s.Rate/10, 3) {
		clients.Go(func() { s.makeRequests(i, due) })
	}
	for i := range s.Streams {
		target := []load.Target{s.plain, s.secure}[i%2]
		clients.Go(func() { s.keepOpen(ctx, socketsMoved, func() error { return chat(ctx, target) }) })
		clients.Go(func() { s.keepOpen(ctx, streamsMoved, func() error { return listen(ctx, target) }) })
	}
	clients.Go(func() { s.keepUploading(ctx) })
	var paceErr error
	clients.Go(func() { paceErr = load.Pace(ctx, float64(s.Rate), due) })

	start, first := time.Now(), s.lastID.Load()
	err := act()
	s.say("the load ran for %v at %.0f requests/s", time.Since(start).Round(time.Second), float64(s.lastID.Load()-first)/time.Since(start).Seconds())
	stop()
	clients.Wait()
	return errors.Join(err, paceErr)
}

func (s *stage) say(format string, args ...any) {
	fmt.Fprintln(s.out, clock(), fmt.Sprintf(format, args...))
}

// clock gives the time in a form that can be found in hlb's log.
func clock() string { return time.Now().UTC().Format("15:04:05.000") }
