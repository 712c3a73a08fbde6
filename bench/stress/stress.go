// Package stress puts hlb under hostile clients, broken nodes and shortages,
// and checks that ordinary requests beside them all succeed within a memory cap.
package stress

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/hlb/hlb/bench/rig"
)

// Command runs the stress cases.
type Command struct {
	Binary  string   `name:"hlb" type:"existingfile" placeholder:"FILE" help:"The hlb binary. By default it is built from this checkout."`
	Cases   []string `arg:"" optional:"" help:"Cases to run, by default all. The table names them."`
	Clients int      `default:"2000" help:"Hostile clients in the cases that have a crowd."`
	Cap     int      `default:"256" placeholder:"MIB" help:"The memory past which a case fails."`
}

// stressCase is one kind of trouble.
type stressCase struct {
	name string
	// accessLog is where the log goes, if not to a file.
	accessLog string
	// descriptors, if set, limits hlb's open files from its start.
	descriptors int
	// run makes the trouble, and says what it saw.
	run func(*trial) (string, error)
}

// Run prints a table, and fails if any case did.
func (c *Command) Run(ctx context.Context) error {
	r, err := rig.New()
	if err != nil {
		return err
	}
	defer r.Close()
	hlb, err := r.HLB(ctx, c.Binary)
	if err != nil {
		return err
	}
	for _, name := range c.Cases {
		if !slices.ContainsFunc(cases, func(s stressCase) bool { return s.name == name }) {
			return fmt.Errorf("there is no case %q", name)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CASE\tORDINARY REQUESTS\tFAILED\tPEAK MIB\tSEEN")
	var failures []error
	for _, s := range cases {
		if len(c.Cases) > 0 && !slices.Contains(c.Cases, s.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, s.name)
		t := &trial{Command: c, stressCase: s}
		seen, err := t.try(ctx, r, hlb)
		if err != nil {
			seen, failures = "FAILED", append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\n", s.name, t.served.Load(), t.failed.Load(), t.peak.Load()>>20, seen)
	}
	return errors.Join(append(failures, table.Flush())...)
}
