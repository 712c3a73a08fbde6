package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/daemon"
)

type runCommand struct {
	Config   string   `short:"c" xor:"listen,to,ready" placeholder:"FILE" help:"The configuration file."`
	Listen   []string `xor:"listen" placeholder:"ADDR" help:"Without a file: where to serve HTTP (:80)."`
	To       []string `xor:"to" placeholder:"ADDR" help:"Without a file: a node, as HOST:PORT or unix:PATH. Repeat it for each."`
	Ready    string   `xor:"ready" placeholder:"PATH" help:"Without a file: the readiness path. Default: a TCP connect."`
	StateDir string   `type:"path" placeholder:"DIR" help:"Where to keep drains and certificates, in place of state_dir."`
}

func (runCommand) Help() string {
	return `Without a file, the nodes form the pool "default". Here --admin says where to make the socket.

SIGTERM or Ctrl-C drains and exits, with status 3 if the deadline cut anything. SIGHUP reloads,
SIGUSR1 reopens the logs, and SIGUSR2 upgrades.

Examples:

	hlb run --config /etc/hlb/hlb.hcl
	hlb run --listen :8080 --to 127.0.0.1:4001 --to 127.0.0.1:4002 --ready /health/ready`
}

func (c runCommand) Validate() error {
	if c.Config == "" && len(c.To) == 0 {
		return errors.New("give a file with --config, or nodes with --to")
	}
	return nil
}

// Run takes no context, because the daemon handles the signals.
func (c runCommand) Run(g *globals) error {
	report, err := daemon.Run(context.Background(), daemon.Options{
		Load:        func() (*config.Config, error) { return c.load(g.Admin) },
		Version:     version(),
		OwnsProcess: true,
	})
	if err == nil && report.Cut > 0 {
		return errLosses
	}
	return err
}

func (c runCommand) load(admin string) (cfg *config.Config, err error) {
	if c.Config != "" {
		cfg, err = config.Load(c.Config)
	} else {
		cfg, err = config.FromFlags(config.Flags{Listen: c.Listen, To: c.To, Ready: c.Ready})
	}
	if err != nil {
		return nil, err
	}
	cfg.StateDir = cmp.Or(c.StateDir, cfg.StateDir)

	// The flag overrides the file. The variable, which may be set for the sake
	// of other commands, only fills a gap.
	isURL, isFlag := strings.Contains(admin, "://"), admin != os.Getenv("HLB_ADMIN")
	switch {
	case isURL && isFlag:
		return nil, errors.New("--admin takes a socket's path here; for TCP, set listen in the admin block")
	case admin != "" && !isURL && (isFlag || cfg.Admin.Socket == ""):
		cfg.Admin.Socket, err = filepath.Abs(strings.TrimPrefix(admin, "unix:"))
	}
	return cfg, err
}
