package rig

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/hlb/hlb/internal/freeport"
)

// Proxy is one run of a program. Its address and folder exist before it
// starts, so that a configuration can mention them.
type Proxy struct {
	Program
	// Process is nil until Start.
	*Process
	// Addr is where the configuration must listen.
	Addr string
	// Dir is the working folder, for logs, state and sockets.
	Dir string
	// CPUs and Env may be set before Start. See Command.
	CPUs []int
	Env  []string

	rig *Rig
}

// Config is a proxy's configuration.
type Config struct {
	// Text is the file: HCL, nginx.conf, haproxy.cfg, a Caddyfile, or
	// Traefik's dynamic configuration in YAML.
	Text string
	// Args are added to the command line. Traefik's entry point is "main".
	Args []string
}

// NewProxy makes room for a run of the program.
func (r *Rig) NewProxy(program Program) (*Proxy, error) {
	dir, err := os.MkdirTemp(r.Dir, program.Name+"-")
	if err != nil {
		return nil, err
	}
	return &Proxy{Program: program, Addr: freeport.Addr(), Dir: dir, rig: r}, nil
}

// ConfigFile is where Start and WriteConfig put the configuration.
func (p *Proxy) ConfigFile() string {
	names := map[Kind]string{HLB: "hlb.hcl", Nginx: "nginx.conf", HAProxy: "haproxy.cfg", Caddy: "Caddyfile", Traefik: "dynamic.yml"}
	return filepath.Join(p.Dir, names[p.Kind])
}

// AdminSocket is where hlb's configuration must put its admin socket.
func (p *Proxy) AdminSocket() string {
	return filepath.Join(p.Dir, "admin.sock")
}

// WriteConfig replaces the configuration file in one step.
func (p *Proxy) WriteConfig(c Config) error {
	return renameio.WriteFile(p.ConfigFile(), []byte(c.Text), 0o600)
}

// Start runs the proxy, and returns once it accepts connections. Its nodes may
// not have passed their checks by then.
func (p *Proxy) Start(ctx context.Context, c Config) (err error) {
	if err := p.WriteConfig(c); err != nil {
		return err
	}
	p.Process, err = p.rig.Start(Command{
		Args: append(p.commandLine(), c.Args...),
		Env:  append([]string{"XDG_CONFIG_HOME=" + p.Dir, "XDG_DATA_HOME=" + p.Dir, "XDG_STATE_HOME=" + p.Dir}, p.Env...),
		Dir:  p.Dir,
		CPUs: p.CPUs,
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return p.Explain(Await(ctx, time.Minute, func() error {
		select {
		case <-p.Exited:
			cancel(errors.New(p.Name + " exited"))
		default:
		}
		conn, err := net.Dial("tcp", p.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
}

func (p *Proxy) commandLine() []string {
	file := p.ConfigFile()
	switch p.Kind {
	case Nginx:
		return []string{p.Path, "-c", file, "-e", "stderr", "-g", "daemon off;"}
	case HAProxy:
		return []string{p.Path, "-W", "-db", "-f", file}
	case Caddy:
		return []string{p.Path, "run", "--config", file}
	case Traefik:
		return []string{
			p.Path, "--entryPoints.main.address=" + p.Addr,
			"--providers.file.filename=" + file, "--providers.providersThrottleDuration=1ms",
			"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		}
	default:
		return []string{p.Path, "run", "--config", file}
	}
}

// Reload asks the proxy to read its file again, and does not wait for that.
// Traefik needs no asking.
func (p *Proxy) Reload() error {
	signals := map[Kind]syscall.Signal{HLB: syscall.SIGHUP, Nginx: syscall.SIGHUP, HAProxy: syscall.SIGUSR2, Caddy: syscall.SIGUSR1}
	if s, ok := signals[p.Kind]; ok {
		return p.Signal(s)
	}
	return nil
}

// Close stops the proxy and removes its folder, whose logs can be large.
func (p *Proxy) Close() error {
	if p.Process != nil {
		p.Stop()
	}
	return os.RemoveAll(p.Dir)
}
