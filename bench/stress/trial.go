package stress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
	"github.com/hlb/hlb/internal/freeport"
)

// The timeouts are cut to timeout, so that a case need not take minutes.
const (
	timeout   = 3 * time.Second
	caseLimit = 3 * time.Minute
)

const configText = `
state_dir = "state"
listen {
  http  = [%q]
  https = [%q]
}
admin { socket = "admin.sock" }
log { access = %q }
clients { head_timeout = %[4]q }
pool "api" {
  node "good" { address = %[5]q }
  readiness { path = "/" }
}
pool "odd" {
  node "odd" { address = %[6]q }
  readiness { path = "/endless" }
}
site "*" {
  tls {
    cert = %[7]q
    key  = %[8]q
  }
  cleartext = true
  route "/" {
    pool    = "api"
    timeout = %[4]q
  }
  route "/odd/" {
    pool    = "odd"
    timeout = %[4]q
  }
}
`

// trial is one case, on a freshly started hlb.
type trial struct {
	*Command
	stressCase
	ctx           context.Context
	proxy         *rig.Proxy
	family        rig.Family
	plain, secure load.Target

	served, failed, peak atomic.Int64
	firstFailure         atomic.Pointer[error]
}

func (t *trial) try(ctx context.Context, r *rig.Rig, hlb rig.Program) (seen string, err error) {
	var running sync.WaitGroup
	defer running.Wait()
	var cancel context.CancelFunc
	t.ctx, cancel = context.WithTimeout(ctx, caseLimit)
	defer cancel()
	if t.proxy, err = r.NewProxy(hlb); err != nil {
		return "", err
	}
	defer t.proxy.Close()
	if err := t.start(r, &running); err != nil {
		return "", err
	}
	traffic, stopTraffic := context.WithCancel(t.ctx)
	var clients sync.WaitGroup
	clients.Go(func() { t.beOrdinary(traffic, false) })
	clients.Go(func() { t.beOrdinary(traffic, true) })
	clients.Go(func() { t.watchMemory(traffic) })
	if err = rig.Sleep(t.ctx, time.Second); err == nil {
		seen, err = t.run(t)
	}
	stopTraffic()
	clients.Wait()
	return seen, t.proxy.Explain(errors.Join(err, t.judge()))
}

func (t *trial) start(r *rig.Rig, running *sync.WaitGroup) error {
	good, errGood := net.Listen("tcp", "127.0.0.1:0")
	odd, errOdd := net.Listen("tcp", "127.0.0.1:0")
	secureAddr := freeport.Addr()
	if err := errors.Join(errGood, errOdd, t.prepareShortages()); err != nil {
		return err
	}
	running.Go(func() { load.Serve(t.ctx, good) })
	running.Go(func() { serveOddly(t.ctx, odd) })
	t.plain, t.secure = load.Target{Addr: t.proxy.Addr}, load.Target{Addr: secureAddr, TLS: r.CA.Client(rig.Host)}
	text := fmt.Sprintf(configText, t.plain.Addr, secureAddr, cmp.Or(t.accessLog, "access.log"), timeout,
		good.Addr(), odd.Addr(), r.Cert.CertFile, r.Cert.KeyFile)
	err := t.proxy.Start(t.ctx, rig.Config{Text: text})
	if err == nil {
		err = t.proxy.Explain(t.proxy.AwaitReady(t.ctx))
	}
	if err == nil {
		t.family, err = t.proxy.Family()
	}
	return err
}

const unreadPipe = "unread.pipe"

func (t *trial) prepareShortages() error {
	if t.accessLog == unreadPipe {
		path := filepath.Join(t.proxy.Dir, unreadPipe)
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			return err
		}
		reader, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		context.AfterFunc(t.ctx, func() { reader.Close() })
	}
	if t.descriptors == 0 {
		return nil
	}
	script := fmt.Sprintf("#!/bin/sh\nulimit -n %d\nexec \"$HLB\" \"$@\"\n", t.descriptors)
	t.proxy.Env, t.proxy.Path = []string{"HLB=" + t.proxy.Path}, filepath.Join(t.proxy.Dir, "limited")
	return os.WriteFile(t.proxy.Path, []byte(script), 0o700)
}

var ordinary = load.Request{Path: "/", Want: len(load.Small)}

// beOrdinary makes fifty requests a second, on one connection or on new ones.
func (t *trial) beOrdinary(ctx context.Context, reconnect bool) {
	request := ordinary
	request.Close = reconnect
	client, err := load.HTTP1(t.plain, request)(t.ctx)
	for ; err == nil && rig.Sleep(ctx, 20*time.Millisecond) == nil; t.served.Add(1) {
		err = client.Call()
	}
	if err != nil {
		t.failed.Add(1)
		t.firstFailure.CompareAndSwap(nil, &err)
	}
	if client != nil {
		client.Close()
	}
}

func (t *trial) watchMemory(ctx context.Context) {
	for rig.Sleep(ctx, 50*time.Millisecond) == nil {
		if memory, err := t.family.Memory(); err == nil {
			t.peak.Store(max(t.peak.Load(), int64(memory)))
		}
	}
}

var goodNodeRemoved = regexp.MustCompile(`"node":"good".*"from":"ready"`)

// judge applies the checks that all cases share.
func (t *trial) judge() error {
	if failure := t.firstFailure.Load(); failure != nil {
		return fmt.Errorf("an ordinary request failed: %w", *failure)
	}
	if peak := t.peak.Load() >> 20; peak > int64(t.Cap) {
		return fmt.Errorf("hlb took %d MiB", peak)
	}
	log, err := os.ReadFile(filepath.Join(t.proxy.Dir, "stderr"))
	if err == nil && goodNodeRemoved.Match(log) {
		return errors.New("the healthy node was removed")
	}
	return err
}
