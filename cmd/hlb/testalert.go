package main

import (
	"context"
	"fmt"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
)

type testAlertCommand struct{}

func (testAlertCommand) Help() string {
	return `It fails unless every webhook took the alert.

Example:

	hlb test-alert`
}

func (testAlertCommand) Run(ctx context.Context, g *globals, client *api.Client) error {
	test, err := client.TestAlert(ctx)
	if err != nil {
		return err
	}
	table, failed := console.NewTable(), 0
	for _, delivery := range test.Deliveries {
		outcome := console.Good.Of("delivered")
		if delivery.Error != "" {
			outcome = console.Bad.Of(delivery.Error)
			failed++
		}
		table.Row(console.Plain.Of(delivery.Name), outcome)
	}
	if err := g.print(test, func() { g.out.Table(table) }); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("the alert did not reach %d of %s", failed, console.Count(len(test.Deliveries), "webhook"))
}
