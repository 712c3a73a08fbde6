// Package speed measures hlb and its peers on the same workloads in one run.
package speed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/hlb/hlb/bench/rig"
)

// Command is `bench speed`.
type Command struct {
	rig.Selection
	Rows     []string      `placeholder:"NAME" help:"Rows or groups of rows to run. By default, all."`
	Against  []string      `type:"existingfile" placeholder:"FILE" help:"Other builds of hlb, to run as peers."`
	List     bool          `help:"List the rows and groups."`
	Rounds   int           `default:"3" help:"Times to run each row. The table has medians."`
	Duration time.Duration `default:"800ms" help:"Time measured in each run."`
	Warmup   time.Duration `default:"200ms" help:"Time under load before that."`
	Settle   time.Duration `default:"3s" help:"Idle time in the rows that measure memory or rest."`
	Out      string        `type:"path" placeholder:"DIR" help:"Also write speed.md and speed.svg here."`
	Profile  string        `type:"path" placeholder:"DIR" help:"Record hlb with perf, into ROW.perf here."`
}

// Validate refuses values that could give no result.
func (c *Command) Validate() error {
	if c.Rounds < 1 || min(c.Duration, c.Warmup, c.Settle) < time.Millisecond {
		return errors.New("--rounds must be at least 1, and each time at least 1ms")
	}
	return nil
}

// bench is a run in progress.
type bench struct {
	*Command
	rig      *rig.Rig
	cpus     []int
	programs []rig.Program
	// capacity is in requests per second, once atHalfCapacity has found it.
	capacity float64
}

// Run prints the table. It fails if any trial did.
func (c *Command) Run(ctx context.Context) error {
	all, err := groupsThatFit()
	if err != nil {
		return err
	}
	if c.List {
		list(all)
		return nil
	}
	rows, err := choose(all, c.Rows)
	if err != nil {
		return err
	}
	b := &bench{Command: c}
	if b.cpus, err = rig.CPUs(); err != nil {
		return err
	}
	if len(b.cpus) < 2 {
		return errors.New("two cores are needed: one for the proxy, and one for the load")
	}
	if b.rig, err = rig.New(); err != nil {
		return err
	}
	defer b.rig.Close()
	if b.programs, err = b.rig.Programs(ctx, c.Selection); err != nil {
		return err
	}
	for _, binary := range c.Against {
		b.programs = append(b.programs, rig.Program{Kind: rig.HLB, Name: filepath.Base(binary), Path: binary})
	}
	// This process is the clients and the nodes, and its pauses would be
	// counted as the proxy's latency.
	debug.SetGCPercent(400)

	r := report{programs: b.programs, conditions: b.conditions()}
	for _, row := range rows {
		result := b.runRow(ctx, row)
		if ctx.Err() != nil {
			break
		}
		r.results = append(r.results, result)
	}
	fmt.Print(r.markdown())
	return errors.Join(ctx.Err(), c.save(r), r.failures())
}

// groupsThatFit sizes the rows to the limit on open files, of which a proxy
// may want two for each connection.
func groupsThatFit() ([]group, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return nil, err
	}
	// Go has raised the limit for itself. Setting it makes children inherit it.
	err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	return groups((int(min(limit.Cur, 1<<20)) - 500) / 2), err
}

func list(all []group) {
	for _, g := range all {
		fmt.Println(g.name)
		for _, r := range g.rows {
			fmt.Printf("  %-17s %s\n", r.name, r.title)
		}
	}
}

func choose(all []group, names []string) ([]row, error) {
	var rows []row
	known := make(map[string]bool)
	for _, g := range all {
		for _, r := range g.rows {
			known[g.name], known[r.name] = true, true
			if len(names) == 0 || slices.Contains(names, g.name) || slices.Contains(names, r.name) {
				rows = append(rows, r)
			}
		}
	}
	for _, name := range names {
		if !known[name] {
			return nil, fmt.Errorf("there is no row %q; --list shows them", name)
		}
	}
	return rows, nil
}

func (b *bench) runRow(ctx context.Context, r row) result {
	res := result{row: r}
	for _, program := range b.programs {
		c := &cell{program: program}
		if !r.setup.supports(program.Kind) || r.ceiling > 0 && program.Kind != rig.HLB {
			c.err = skipped("n/a")
		}
		res.cells = append(res.cells, c)
	}
	for round := 0; round < b.Rounds && (round == 0 || !r.once); round++ {
		cells := slices.DeleteFunc(slices.Clone(res.cells), func(c *cell) bool {
			return c.err != nil || round > 0 && res.outclassed(c) || ctx.Err() != nil
		})
		b.runRound(ctx, r, cells)
		for _, c := range cells {
			if m := r.metrics()[0]; c.err == nil {
				fmt.Fprintf(os.Stderr, "%-17s %-12s %8s  %s\n", r.name, c.program.Name, figure(c.samples[round][m]), m)
			} else {
				fmt.Fprintf(os.Stderr, "%-17s %-12s %v\n", r.name, c.program.Name, c.err)
			}
		}
	}
	return res
}

func (c *Command) save(r report) error {
	if c.Out == "" {
		return nil
	}
	return errors.Join(
		os.MkdirAll(c.Out, 0o755),
		os.WriteFile(filepath.Join(c.Out, "speed.md"), []byte(r.markdown()), 0o644),
		os.WriteFile(filepath.Join(c.Out, "speed.svg"), []byte(r.chart()), 0o644),
	)
}
