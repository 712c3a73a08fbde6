package main

import (
	"errors"
	"fmt"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/console"
	"github.com/hlb/hlb/internal/daemon"
	"github.com/hlb/hlb/internal/view"
)

const systemConfig = "/etc/hlb/hlb.hcl"

// configFlag is embedded by the commands that read a file and need no daemon.
type configFlag struct {
	Config string `short:"c" default:"${config}" placeholder:"FILE" help:"The configuration file (${default})."`
}

type checkCommand struct{ configFlag }

func (checkCommand) Help() string {
	return `It reports every mistake at once, and binds and contacts nothing.

Example:

	hlb check --config hlb.hcl`
}

type checkResult struct {
	Valid    bool            `json:"valid"`
	Error    string          `json:"error,omitempty"`
	Problems config.Problems `json:"problems,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}

func (c checkCommand) Run(g *globals) error {
	cfg, err := config.Load(c.Config)
	var warnings []string
	if err == nil {
		warnings, err = daemon.Check(cfg)
	}
	if err != nil {
		problems, _ := errors.AsType[config.Problems](err)
		return errors.Join(err, g.print(checkResult{Error: err.Error(), Problems: problems}, func() {}))
	}
	for _, pool := range cfg.Pools {
		if pool.Readiness.Kind == checker.TCP {
			warnings = append(warnings, fmt.Sprintf("pool %q: %s", pool.Name, view.TCPCheck))
		}
	}
	return g.print(checkResult{Valid: true, Warnings: warnings}, func() {
		view.Warnings(g.progress, warnings)
		g.out.Linef("%s is valid: %s, %s", c.Config, console.Count(len(cfg.Proxy.Sites), "site"), console.Count(len(cfg.Pools), "pool"))
	})
}
