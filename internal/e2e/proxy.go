package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hlb/hlb/internal/api"
)

// Proxy is an installation of hlb in a folder of its own, and the daemon that
// runs there. Every process of it ends with the test.
type Proxy struct {
	// Dir holds hlb.hcl, hlb.log, the folder state, admin.sock, and hlb, which
	// is a link to the binary.
	Dir   string
	Admin *api.Client
	// Env is added to the environment of the daemon and of commands.
	Env []string
	// Output replaces hlb.log as the daemon's standard output and error.
	Output *os.File
	// Address and URL are those of the first HTTP listener at the last Start.
	Address, URL string

	t       testing.TB
	process *os.Process
	exited  chan struct{}
	status  int
}

// Start runs hlb on a config, and waits until no node is still starting.
func Start(t testing.TB, config string) *Proxy {
	t.Helper()
	p := New(t, config)
	p.Start()
	p.Await("every node has been probed", func(s *api.Status) bool {
		for _, pool := range s.Pools {
			for _, node := range pool.Nodes {
				if node.State == api.Starting {
					return false
				}
			}
		}
		return true
	})
	return p
}

// New prepares an installation without starting it.
func New(t testing.TB, config string) *Proxy {
	t.Helper()
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("/tmp", "hlb-")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Dir: dir, t: t}
	t.Cleanup(func() {
		log := p.Log()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			t.Error("hlb raced or panicked")
		}
		if t.Failed() {
			t.Logf("hlb's log ends:\n%s", log[max(len(log)-12_000, 0):])
		}
		os.RemoveAll(dir)
	})
	p.Admin, err = api.NewClient(p.Path("admin.sock"), "")
	if err = errors.Join(err, os.Symlink(Binary(t), p.Path("hlb"))); err != nil {
		t.Fatal(err)
	}
	p.Configure(config)
	return p
}

// Path returns that of a file in Dir.
func (p *Proxy) Path(name string) string { return filepath.Join(p.Dir, name) }

// Configure writes the config file. It adds state_dir, and the admin, listen
// and log blocks, where config lacks them. An admin block must name admin.sock.
func (p *Proxy) Configure(config string) {
	p.t.Helper()
	for _, fallback := range []string{
		`state_dir = "state"`, `admin { socket = "admin.sock" }`, `listen { http = ["127.0.0.1:0"] }`, `log { access = "off" }`,
	} {
		key, _, _ := strings.Cut(fallback, " ")
		if !regexp.MustCompile(`(?m)^\s*` + key + `\s*(\{|= "[^:]*$)`).MatchString(config) {
			config += "\n" + fallback + "\n"
		}
	}
	if err := os.WriteFile(p.Path("hlb.hcl"), []byte(config), 0o600); err != nil {
		p.t.Fatal(err)
	}
}

// Command returns hlb with arguments, aimed at this installation alone.
func (p *Proxy) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.Path("hlb"), args...)
	cmd.Dir = p.Dir
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.Dir, "HLB_ADMIN=" + p.Path("admin.sock"), "GORACE=atexit_sleep_ms=0",
	}, p.Env...)
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs a command such as "drain", "api/a" to its end.
func (p *Proxy) Run(args ...string) Result {
	ctx, cancel := context.WithTimeout(p.t.Context(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := p.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Start starts the daemon, also after an earlier one has ended, and waits until
// it answers.
func (p *Proxy) Start() {
	p.t.Helper()
	log, err := os.OpenFile(p.Path("hlb.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		p.t.Fatal(err)
	}
	defer log.Close()
	cmd := p.Command(context.Background(), "run", "--config", p.Path("hlb.hcl"))
	cmd.Stdout, cmd.Stderr = log, log
	if p.Output != nil {
		cmd.Stdout, cmd.Stderr = p.Output, p.Output
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // the group has its successors too
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	exited := make(chan struct{})
	p.process, p.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		p.status = cmd.ProcessState.ExitCode()
		close(exited)
	}()
	p.t.Cleanup(func() {
		if p.exited == exited {
			p.Kill()
		}
	})
	Eventually(p.t, "hlb answers", func() bool {
		select {
		case <-exited:
			p.t.Fatalf("hlb exited with status %d", p.status)
		default:
		}
		status, err := p.Admin.Status(p.t.Context())
		if err == nil {
			p.Address = status.Address(api.ListenHTTP)
			p.URL = "http://" + p.Address
		}
		return err == nil
	})
}

// Signal signals the daemon that is serving now.
func (p *Proxy) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := syscall.Kill(p.Status().PID, signal); err != nil {
		p.t.Fatal(err)
	}
}

// Wait returns the exit status of the process that Start started.
func (p *Proxy) Wait() int {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	select {
	case <-p.exited:
	case <-ctx.Done():
		p.t.Fatal("hlb did not exit")
	}
	return p.status
}

// Kill is kill -9 for the daemon and every successor of it.
func (p *Proxy) Kill() {
	_ = syscall.Kill(-p.process.Pid, syscall.SIGKILL) // fails if all have exited
	<-p.exited
}

// Log returns what the daemon has written so far.
func (p *Proxy) Log() string {
	log, _ := os.ReadFile(p.Path("hlb.log")) // absent before the first start
	return string(log)
}

// AwaitLog waits until the log has text.
func (p *Proxy) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, "the log says "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// Status asks the daemon.
func (p *Proxy) Status() *api.Status {
	p.t.Helper()
	status, err := p.Admin.Status(p.t.Context())
	if err != nil {
		p.t.Fatal(err)
	}
	return status
}

// Await waits until the status meets a condition.
func (p *Proxy) Await(what string, condition func(*api.Status) bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool { return condition(p.Status()) })
}

// Node returns POOL/NODE.
func (p *Proxy) Node(name string) *api.NodeDetail {
	p.t.Helper()
	pool, node, _ := strings.Cut(name, "/")
	detail, err := p.Admin.Node(p.t.Context(), pool, node)
	if err != nil {
		p.t.Fatal(err)
	}
	return detail
}

// AwaitState waits until POOL/NODE is in a state.
func (p *Proxy) AwaitState(name string, state api.State) {
	p.t.Helper()
	Eventually(p.t, name+" is "+string(state), func() bool { return p.Node(name).State == state })
}

// Get makes a request on a connection of its own.
func (p *Proxy) Get(path string) (status int, body string) {
	p.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Patience}
	resp, err := client.Get(p.URL + path)
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return resp.StatusCode, string(data)
}
