// Package demo runs sample instances, the real daemon and a little traffic in
// one process, on loopback, and lets the user break things.
package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/term"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/console"
	"github.com/hlb/hlb/internal/daemon"
	"github.com/hlb/hlb/internal/shell"
	"github.com/hlb/hlb/internal/view"
)

const (
	poolName      = "api"
	instanceCount = 3
	freePort      = "127.0.0.1:0"
	typeAhead     = 16
)

// Options sets up a demo.
type Options struct {
	Version string
	// Program is how the user starts hlb, for the commands that are suggested.
	Program string
	// In gives the things to try, a line each.
	In, Out *os.File
	// Announce, if set, is told where things are, and nothing is greeted.
	Announce func(Addresses) error
}

// Addresses says where the parts of a running demo are.
type Addresses struct {
	URL       string `json:"url"`
	Dashboard string `json:"dashboard"`
	Admin     string `json:"admin"`
	// Control takes the things to try as POST /break/2.
	Control string `json:"control"`
	Config  string `json:"config"`
}

type demo struct {
	Options
	at        Addresses
	instances []*instance
	visitors  visitors
	client    *api.Client
	out       *console.Console
	typed     chan string
}

// Run runs the demo until ctx ends or the user quits, and leaves nothing behind.
func Run(ctx context.Context, o Options) error {
	dir, err := os.MkdirTemp("", "hlb-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	d := &demo{Options: o, out: console.New(o.Out), typed: make(chan string, typeAhead)}
	for n := 1; n <= instanceCount; n++ {
		i := &instance{name: fmt.Sprintf("%s-%d", poolName, n), address: freePort}
		if err := i.start(); err != nil {
			return err
		}
		defer i.stop()
		d.instances = append(d.instances, i)
	}
	d.at.Config = filepath.Join(dir, "hlb.hcl")
	if err := os.WriteFile(d.at.Config, d.configuration(), 0o600); err != nil {
		return err
	}
	return d.withDaemon(ctx, d.play)
}

func (d *demo) configuration() []byte {
	var nodes strings.Builder
	for _, i := range d.instances {
		fmt.Fprintf(&nodes, "  node %q { address = %q }\n", i.name, i.address)
	}
	return fmt.Appendf(nil, `state_dir = "state"

listen { http = [%[1]q] }
log { access = "off" }

admin {
  socket = "admin.sock"
  listen = %[1]q
}

pool %[2]q {
%[3]s
  readiness { path = "/health/ready" }
}

site "*" {
  route "/" { pool = %[2]q }
}
`, freePort, poolName, &nodes)
}

// withDaemon calls play while the daemon serves. The daemon outlasts it, so
// that the traffic ends first and the score is a fair one.
func (d *demo) withDaemon(ctx context.Context, play func(context.Context, *api.Status) error) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	ready, ended := make(chan *api.Status, 1), make(chan error, 1)
	go func() {
		_, err := daemon.Run(serving, daemon.Options{
			Load:    func() (*config.Config, error) { return config.Load(d.at.Config) },
			Version: d.Version,
			Logger:  zap.NewNop(),
			Ready:   func(status *api.Status) { ready <- status },
		})
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case status := <-ready:
		err := play(ctx, status)
		stop()
		return errors.Join(err, <-ended)
	}
}

func (d *demo) play(ctx context.Context, status *api.Status) error {
	control, err := net.Listen("tcp", freePort)
	if err != nil {
		return err
	}
	defer control.Close()
	d.at.Control = "http://" + control.Addr().String()
	if err := d.connect(ctx, status); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}

	var p *prompt
	typing := term.IsTerminal(int(d.In.Fd()))
	if d.Announce != nil {
		err = d.Announce(d.at)
	} else if d.greet(ctx, typing); typing && d.out.Terminal() {
		p, err = openPrompt(d.In, d.Out)
	}
	if err != nil {
		return err
	}
	screen := d.out // interact may put the prompt in front of it
	d.interact(ctx, control, p, typing)
	screen.Line()
	screen.Line(console.Strong.Of(d.visitors.score()+". "), console.Plain.Of("Next, with your own instances:"))
	screen.Line(console.Notice.Format("  %s run --listen :8080 --to 127.0.0.1:4001 --to 127.0.0.1:4002 --ready /health", d.Program))
	return nil
}

// connect returns once every instance serves, so that the first thing tried works.
func (d *demo) connect(ctx context.Context, status *api.Status) (err error) {
	d.at.URL, d.at.Admin = "http://"+status.Address(api.ListenHTTP), status.Address(api.ListenAdminSocket)
	if d.client, err = api.NewClient(d.at.Admin, ""); err != nil {
		return err
	}
	link, err := d.client.Dashboard(ctx)
	if err != nil {
		return err
	}
	d.at.Dashboard = link.URL
	_, err = d.client.Wait(ctx, poolName, "", time.Minute)
	return err
}

func (d *demo) greet(ctx context.Context, typing bool) {
	d.out.Line(console.Strong.Of("hlb is serving three sample instances"),
		console.Plain.Format(", with %d requests a second.", requestsPerSecond))
	d.out.Line()
	table := &console.Table{Indent: "  "}
	row := func(name, text string) { table.Row(console.Plain.Of(name), console.Notice.Of(text)) }
	row("Dashboard", d.at.Dashboard)
	row("The API", "curl -i "+d.at.URL)
	row("The CLI", d.Program+" status --admin "+shell.Quote(d.at.Admin))
	if !typing || !d.out.Terminal() {
		row("Trying things", "curl -X POST "+d.at.Control+"/break/2")
	}
	d.out.Table(table)
	d.out.Line()
	d.out.Line(console.Strong.Of("Try to make a request fail."), console.Plain.Of(" Type any of these; Ctrl-C ends the demo."))
	d.out.Line()
	_ = d.help(ctx) // it only prints
	d.out.Line()
}

// interact runs the traffic and does as the user says, until they have had enough.
func (d *demo) interact(ctx context.Context, control net.Listener, p *prompt, typing bool) {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	var tasks sync.WaitGroup
	// A read of standard input cannot be cancelled, so its goroutine ends with
	// the process. A terminal with no prompt is not read: the demo may be a background job.
	if p != nil {
		defer p.close()
		d.out = d.out.Through(p)
		tasks.Go(func() { d.keepScore(ctx, p) })
		go func() { d.listen(p.ReadLine); quit() }()
	} else if !typing {
		go func() {
			if d.listen(lineReader(d.In)) {
				quit()
			}
		}()
	}
	tasks.Go(func() { d.obey(ctx) })
	tasks.Go(func() { d.visitors.run(ctx, d.at.URL) })
	tasks.Go(func() { d.narrate(ctx) })
	tasks.Go(func() { d.serveControl(ctx, control) })
	tasks.Wait()
}

func (d *demo) narrate(ctx context.Context) {
	err := d.client.Events(ctx, api.EventOptions{Follow: true}, func(event api.Event) error {
		view.Event(d.out, event, time.Now())
		return nil
	})
	if ctx.Err() == nil {
		d.out.Line(console.Warning.Format("no more events: %v", err))
	}
}

func (d *demo) serveControl(ctx context.Context, listener net.Listener) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		if err := d.perform(ctx, strings.ReplaceAll(r.URL.Path, "/", " ")); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, d.visitors.score())
	})
	server := &http.Server{Handler: http.NewCrossOriginProtection().Handler(mux)}
	context.AfterFunc(ctx, func() { server.Close() })
	_ = server.Serve(listener) // ends only by being closed
}
