// Package shell runs an operator's command line for one node.
package shell

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"
)

// stopGrace is how long a command that was told to stop may take to do so.
const stopGrace = 5 * time.Second

var (
	// The optional dollar sign lets the shell's own ${name} be told apart.
	placeholder = regexp.MustCompile(`\$?\{(pool|name|address|host|port)\}`)
	// inert matches text that means itself to a shell, and is no option.
	inert = regexp.MustCompile(`^[A-Za-z0-9_./:@][A-Za-z0-9_./:@+-]*$`)
)

// Template is a command line with placeholders for a node's values.
type Template string

// Node is what a command is run for.
type Node struct {
	Pool, Name, Address string
}

func (n Node) values() map[string]string {
	values := map[string]string{"pool": n.Pool, "name": n.Name, "address": n.Address, "host": "", "port": ""}
	if !strings.HasPrefix(n.Address, "unix:") {
		values["host"], values["port"], _ = net.SplitHostPort(n.Address) // both empty if it has neither
	}
	return values
}

// Command is a template filled in for one node.
type Command struct {
	Line string
	env  []string
}

// MarshalText makes JSON show the command's line.
func (c Command) MarshalText() ([]byte, error) { return []byte(c.Line), nil }

// For fills in the template. Values are refused rather than quoted, because no
// quoting is right both inside and outside the template's own quotes, nor
// survives a second shell behind ssh. The environment carries any value safely.
func (t Template) For(node Node) (Command, error) {
	if t == "" {
		return Command{}, nil
	}
	values := node.values()
	var err error
	line := placeholder.ReplaceAllStringFunc(string(t), func(match string) string {
		if match[0] == '$' {
			return match
		}
		key := strings.Trim(match, "{}")
		if err == nil {
			err = vet(node, key, values[key])
		}
		return values[key]
	})
	if err != nil {
		return Command{}, err
	}
	command := Command{Line: line}
	for key, value := range values {
		command.env = append(command.env, variable(key)+"="+value)
	}
	return command, nil
}

func vet(node Node, key, value string) error {
	if value == "" {
		return fmt.Errorf("node %q at %q has no {%s}; use {name} or {address}", node.Name, node.Address, key)
	}
	if address, err := netip.ParseAddrPort(value); err == nil && address.Addr().Zone() == "" {
		return nil // an IPv6 address needs its brackets
	}
	if !inert.MatchString(value) {
		return fmt.Errorf(`a shell would give meaning to %q, the {%s} of node %q; write "$%s" instead of {%[2]s}`,
			value, key, node.Name, variable(key))
	}
	return nil
}

func variable(key string) string { return "HLB_" + strings.ToUpper(key) }

// Run runs the command with /bin/sh and waits for it. If ctx ends first, it
// stops the command and returns the cause. The output is a file rather than a
// pipe, so that a server which the command leaves running outlives the caller.
func (c Command) Run(ctx context.Context, output *os.File) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", c.Line)
	cmd.Env = append(os.Environ(), c.env...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.WaitDelay = stopGrace

	// A process group of its own lets the command be stopped with its children,
	// but would keep sudo and ssh from asking for a password at the terminal.
	grouped := !term.IsTerminal(int(os.Stdin.Fd()))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: grouped}
	cmd.Cancel = func() error {
		if grouped {
			return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		}
		return cmd.Process.Signal(syscall.SIGTERM)
	}

	err := cmd.Run()
	if err != nil && ctx.Err() != nil {
		if grouped && cmd.Process != nil {
			endGroup(cmd.Process.Pid)
		}
		return context.Cause(ctx)
	}
	return err
}

// endGroup sees out the children of a shell that was stopped. They may take
// longer than it did, and must not run beside a rollback or the next restart.
func endGroup(leader int) {
	for deadline := time.Now().Add(stopGrace); syscall.Kill(-leader, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			_ = syscall.Kill(-leader, syscall.SIGKILL) // fails if they have just ended
			return
		}
	}
}

// Quote returns text as one word of a command line that is shown to the operator.
func Quote(text string) string {
	if inert.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Runner runs a command to its end, or until ctx ends.
type Runner func(ctx context.Context, command Command) error

// Within runs the command, and stops it after timeout.
func (run Runner) Within(ctx context.Context, timeout time.Duration, command Command) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it was stopped after %s; allow longer with --timeout", timeout))
	defer cancel()
	return run(ctx, command)
}
