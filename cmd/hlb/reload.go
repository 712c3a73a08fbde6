package main

import (
	"context"
	"fmt"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
	"github.com/hlb/hlb/internal/view"
)

type reloadCommand struct{}

func (reloadCommand) Help() string {
	return `Health, drains and open connections carry over, and removed nodes drain. If the file has
a mistake, it is shown and the old configuration goes on serving. SIGHUP does the same.

Example:

	hlb reload`
}

func (reloadCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	result, err := client.Reload(ctx)
	if api.CodeOf(err) == api.InvalidConfig {
		return fmt.Errorf("not reloaded; the old configuration is still serving\n%w", err)
	} else if err != nil {
		return err
	}
	view.Warnings(g.progress, result.Warnings)
	return g.print(result, func() {
		g.out.Linef("Reloaded in %s", console.Duration(result.Took.Duration()))
		for _, change := range result.Changes {
			g.out.Linef("  %s", change)
		}
	})
}
