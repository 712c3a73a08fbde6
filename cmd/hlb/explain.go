package main

import (
	"net/netip"

	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/proxy"
)

type explainCommand struct {
	configFlag
	URL    string     `arg:"" help:"The request's URL."`
	Method string     `short:"X" default:"GET" placeholder:"METHOD" help:"The request's method (${default})."`
	Header []string   `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header. Repeat it for each."`
	Client netip.Addr `placeholder:"IP" help:"The client's address."`
}

func (explainCommand) Help() string {
	return `It reads only the file: nothing is sent, and no daemon is needed.

Examples:

	hlb explain https://example.com/api/users --config hlb.hcl
	hlb explain https://example.com/admin -X POST --client 203.0.113.7`
}

func (c explainCommand) Run(g *globals) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	explanation, err := proxy.Explain(cfg.Proxy, proxy.Question{URL: c.URL, Method: c.Method, Header: c.Header, Client: c.Client})
	if err != nil {
		return err
	}
	return g.print(explanation, func() { g.out.Lines(explanation.String()) })
}
