// Bench measures hlb beside other proxies, and drills it under load. It talks
// only to processes that it starts on loopback. See README.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/hlb/hlb/bench/churn"
	"github.com/hlb/hlb/bench/drills"
	"github.com/hlb/hlb/bench/speed"
	"github.com/hlb/hlb/bench/stress"
)

// commands each have a method Run(context.Context) error.
type commands struct {
	Speed  speed.Command  `cmd:"" help:"Measure CPU, throughput, latency and memory beside other proxies."`
	Deploy churn.Deploy   `cmd:"" help:"Roll, reload and upgrade under load, and check that nothing is lost."`
	Soak   churn.Soak     `cmd:"" help:"Run seeded faults and operations under load, and check for mix-ups and leaks."`
	Stress stress.Command `cmd:"" help:"Put hlb under hostile clients, broken nodes and shortages."`

	Drills        drills.Command  `cmd:"" help:"Make instances fail behind hlb and other proxies, and count what clients lose."`
	DrillInstance drills.Instance `cmd:"" hidden:""`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	chosen := kong.Parse(&commands{},
		kong.Name("bench"),
		kong.Description("Measure hlb beside other proxies, and drill it under load."),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	chosen.FatalIfErrorf(chosen.Run())
}
