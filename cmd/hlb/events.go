package main

import (
	"context"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/view"
)

type eventsCommand struct {
	History  uint16 `short:"n" default:"20" placeholder:"N" help:"How many past events to show first (${default})."`
	NoFollow bool   `help:"Stop after the past events."`
}

func (eventsCommand) Help() string {
	return `With --json, each event is one line.

Examples:

	hlb events
	hlb events --history 200 --no-follow --json`
}

func (c eventsCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	err := client.Events(ctx, api.EventOptions{History: int(c.History), Follow: !c.NoFollow}, g.printEvent)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (g *globals) printEvent(event api.Event) error {
	return g.print(event, func() { view.Event(g.out, event, time.Now()) })
}
