package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
)

type waitCommand struct {
	Target  string        `arg:"" name:"pool[/node]" complete:"pool-or-node" help:"A pool, or one node."`
	Timeout time.Duration `default:"1m" placeholder:"D" help:"When to give up (${default})."`
}

func (waitCommand) Help() string {
	return `Only probes that start after the call count, so a process that is about to be replaced
cannot answer for its successor. Drained nodes are probed like any other.

Examples:

	systemctl restart api@4001 && hlb wait api/api-1
	hlb wait api --timeout 5m`
}

func (c waitCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	pool, node := c.Target, ""
	if _, err := client.Pool(ctx, pool); api.CodeOf(err) == api.NotFound || strings.Contains(c.Target, "/") {
		var notNode error
		if pool, node, notNode = client.Resolve(ctx, c.Target); api.CodeOf(notNode) == api.NotFound {
			return fmt.Errorf("there is no pool or node %q; `hlb status` lists them", c.Target)
		} else if notNode != nil {
			return notNode
		}
	}
	result, err := client.Wait(ctx, pool, node, c.Timeout)
	if err != nil {
		return err
	}
	return g.print(result, func() {
		g.out.Linef("%s passed after %s", strings.Join(result.Nodes, ", "), console.Duration(result.Took.Duration()))
	})
}
