package rig

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Command describes a process to start.
type Command struct {
	// Args starts with the program.
	Args []string
	// Env is added to this process's environment.
	Env []string
	// Dir is the working folder, and gets the files stdout and stderr. If it
	// is empty, a new one is made.
	Dir string
	// CPUs confines the process and its children. Empty leaves them free.
	CPUs []int
}

// Process is a running command, with the process group that it leads.
type Process struct {
	PID int
	// Exited is closed once the process itself has ended.
	Exited <-chan struct{}

	dir  string
	stop func()
}

// Family is the ids of the processes that make up one program.
type Family []int

// Start runs a command until it is stopped, or the rig closed.
func (r *Rig) Start(c Command) (p *Process, err error) {
	if c.Dir == "" {
		if c.Dir, err = os.MkdirTemp(r.Dir, "process-"); err != nil {
			return nil, err
		}
	}
	stdout, err := os.Create(c.Dir + "/stdout")
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := os.Create(c.Dir + "/stderr")
	if err != nil {
		return nil, err
	}
	defer stderr.Close()

	args := confine(c.CPUs, c.Args)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, stdout, stderr
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	p = &Process{PID: cmd.Process.Pid, Exited: exited, dir: c.Dir}
	p.stop = sync.OnceFunc(func() {
		_ = syscall.Kill(-p.PID, syscall.SIGKILL)
		<-exited
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.processes = append(r.processes, p)
	return p, nil
}

func confine(cpus []int, args []string) []string {
	if len(cpus) == 0 {
		return args
	}
	list := make([]string, len(cpus))
	for i, cpu := range cpus {
		list[i] = strconv.Itoa(cpu)
	}
	return append([]string{"taskset", "--cpu-list", strings.Join(list, ",")}, args...)
}

// Signal signals the process alone, and not its children.
func (p *Process) Signal(s syscall.Signal) error {
	return syscall.Kill(p.PID, s)
}

// Stop kills the whole group, and waits for its leader.
func (p *Process) Stop() {
	p.stop()
}

// Stderr returns what the group has written to standard error so far.
func (p *Process) Stderr() string {
	said, _ := os.ReadFile(p.dir + "/stderr")
	return string(said)
}

// Explain adds the end of the process's standard error to err.
func (p *Process) Explain(err error) error {
	if err == nil {
		return nil
	}
	const tail = 2000
	said := p.Stderr()
	if len(said) == 0 {
		return err
	}
	return fmt.Errorf("%w\nits last words:\n%s", err, said[max(0, len(said)-tail):])
}
