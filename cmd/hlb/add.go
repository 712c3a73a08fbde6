package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/view"
)

type addCommand struct {
	Node    string `arg:"" name:"pool/node" help:"The pool, and a name for the node."`
	Address string `arg:"" help:"HOST:PORT or unix:/PATH."`
	Weight  int    `default:"1" placeholder:"N" help:"Its share of the requests, against the other nodes' weights (${default})."`
	Backup  bool   `help:"Use it only while no other node is ready."`
}

func (addCommand) Help() string {
	return `The node gets requests once it has passed its probes. It outlives reloads and restarts,
and overrides the configuration file until a block of its name there changes. Adding a node
that exists changes it.

Examples:

	hlb add api/green 127.0.0.1:4002 && hlb wait api/green && hlb remove api/blue
	hlb add api/stable 127.0.0.1:4001 --weight 9`
}

func (c addCommand) Validate() error {
	if c.Weight < 1 {
		return errors.New("--weight must be 1 or more; to give a node nothing, drain it")
	}
	return nil
}

func (c addCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	pool, node, err := client.Resolve(ctx, c.Node)
	if api.CodeOf(err) == api.NotFound {
		return fmt.Errorf("say which pool the new node joins: POOL/%s", c.Node)
	} else if err != nil {
		return err
	}
	detail, err := client.Add(ctx, pool, node, api.NewNode{Address: c.Address, Weight: c.Weight, Backup: c.Backup})
	if err != nil {
		return err
	}
	return g.print(detail, func() { view.Node(g.out, detail) })
}
