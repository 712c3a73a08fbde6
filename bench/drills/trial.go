package drills

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/hlb/hlb/bench/rig"
	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/freeport"
)

//go:embed configs
var configFiles embed.FS

var configs = template.Must(template.ParseFS(configFiles, "configs/*.tmpl"))

// trial is one drill on one proxy, with instances of its own.
type trial struct {
	drill *drill
	rate  float64
	rig   *rig.Rig
	proxy *rig.Proxy
	client

	// The first instance is the one that things happen to. It is process in a
	// drill that signals it, and otherwise apps[0].
	addrs   []string
	apps    []*app
	process *rig.Process
	journal *os.File

	// The fault lasted from began to ended.
	began, ended time.Time
	ranTwice     int
	// removals counts the times that hlb took a node out.
	removals int
}

func (t *trial) run(ctx context.Context, program rig.Program, nodes int) (err error) {
	if t.proxy, err = t.rig.NewProxy(program); err != nil {
		return err
	}
	defer t.proxy.Close()
	if t.journal, err = openJournal(filepath.Join(t.proxy.Dir, "journal")); err != nil {
		return err
	}
	defer t.journal.Close()
	var apps sync.WaitGroup
	defer apps.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer t.stopProcess()
	if err := t.startInstances(ctx, nodes, &apps); err != nil {
		return err
	}
	if err := t.startProxy(ctx); err != nil {
		return err
	}
	defer t.transport.CloseIdleConnections()
	if err := t.drill.play(ctx, t); err != nil {
		return err
	}
	return t.proxy.Explain(errors.Join(t.readJournal(), t.countRemovals(ctx)))
}

func (t *trial) startInstances(ctx context.Context, nodes int, apps *sync.WaitGroup) error {
	for i := range nodes {
		addr := freeport.Addr()
		if t.addrs = append(t.addrs, addr); i == 0 && t.drill.signals {
			if err := t.startProcess(ctx); err != nil {
				return err
			}
			continue
		}
		l, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		a := &app{addr: addr, journal: t.journal, appOptions: t.drill.app}
		t.apps = append(t.apps, a)
		apps.Go(func() { _ = a.serve(ctx, l) })
	}
	return nil
}

func (t *trial) startProcess(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if t.process, err = t.rig.Start(rig.Command{Args: []string{self, "drill-instance", t.addrs[0], t.journal.Name()}}); err != nil {
		return err
	}
	return t.process.Explain(rig.Await(ctx, time.Minute, func() error {
		conn, err := net.Dial("tcp", t.addrs[0])
		if err != nil {
			return err
		}
		return conn.Close()
	}))
}

func (t *trial) stopProcess() {
	if t.process != nil {
		t.process.Stop()
	}
}

func (t *trial) startProxy(ctx context.Context) error {
	p := t.proxy
	_, port, _ := net.SplitHostPort(p.Addr)
	var text bytes.Buffer
	err := configs.ExecuteTemplate(&text, string(p.Kind)+".tmpl", struct {
		Dir, Addr, Port string
		Nodes           []string
		Root, Buffer    bool
		Cap             int
	}{p.Dir, p.Addr, port, t.addrs, os.Geteuid() == 0, t.drill.buffer, t.drill.cap})
	if err != nil {
		return err
	}
	if err := p.Start(ctx, rig.Config{Text: text.String()}); err != nil {
		return err
	}
	t.url, t.transport.MaxIdleConnsPerHost = "http://"+p.Addr, 1000
	// Two rounds of probes, after which every proxy has every instance in.
	if err := rig.Sleep(ctx, 2500*time.Millisecond); err != nil {
		return err
	}
	if !t.send(ctx, nil, 0).ok {
		return p.Explain(errors.New("it does not serve before the drill"))
	}
	return nil
}

// underLoad lets traffic run for a moment, plays a fault, and waits for the
// last answers.
func (t *trial) underLoad(ctx context.Context, fault func() error) error {
	return t.steady(ctx, t.rate, func() error {
		// A random lead keeps the fault from falling in step with the probes.
		if err := rig.Sleep(ctx, 2*time.Second+rand.N(time.Second)); err != nil {
			return err
		}
		t.began = time.Now()
		defer func() { t.ended = time.Now() }()
		return fault()
	})
}

func (t *trial) readJournal() error {
	text, err := os.ReadFile(t.journal.Name())
	runs := map[string]int{}
	for id := range strings.FieldsSeq(string(text)) {
		if runs[id]++; runs[id] == 2 {
			t.ranTwice++
		}
	}
	if err == nil && len(runs) < t.count(func(c call) bool { return c.write && c.ok }) {
		return fmt.Errorf("the journal has only %d of the writes that succeeded", len(runs))
	}
	return err
}

// countRemovals reads hlb's own history of its nodes.
func (t *trial) countRemovals(ctx context.Context) error {
	if t.proxy.Kind != rig.HLB {
		return nil
	}
	for i := range t.addrs {
		body, err := t.proxy.Admin(ctx, fmt.Sprintf("/v1/pools/api/nodes/api-%d", i))
		var node api.NodeDetail
		if err := errors.Join(err, json.Unmarshal(body, &node)); err != nil {
			return err
		}
		for _, change := range node.Transitions {
			if change.From == api.Ready {
				t.removals++
			}
		}
	}
	return nil
}

func (t *trial) count(match func(call) bool) (n int) {
	for _, c := range t.calls {
		if match(c) {
			n++
		}
	}
	return n
}

func (t *trial) failed() int { return t.count(func(c call) bool { return !c.ok }) }

func (t *trial) failedWrites() int { return t.count(func(c call) bool { return !c.ok && c.write }) }

func (t *trial) worst() (worst time.Duration) {
	for _, c := range t.calls {
		worst = max(worst, c.took)
	}
	return worst
}

// allowed scales a number of failures from the base rate to this trial's.
func (t *trial) allowed(n int) int { return max(n, int(float64(n)*t.rate/baseRate)) }
