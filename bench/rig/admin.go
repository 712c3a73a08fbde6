package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/hlb/hlb/internal/api"
)

// CLI runs an hlb command against this proxy, and returns its standard output.
func (p *Proxy) CLI(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, p.Path, args...)
	cmd.Env = append(os.Environ(), "HLB_ADMIN="+p.AdminSocket())
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("hlb %s: %w\n%s%s", args[0], err, out, exit.Stderr)
	}
	return out, err
}

// Admin returns the body of a GET on hlb's admin socket.
func (p *Proxy) Admin(ctx context.Context, path string) ([]byte, error) {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", p.AdminSocket())
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return body, err
}

// Status returns hlb's status.
func (p *Proxy) Status(ctx context.Context) (status api.Status, err error) {
	body, err := p.Admin(ctx, "/v1/status")
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

// AwaitReady waits until hlb says that every node is ready.
func (p *Proxy) AwaitReady(ctx context.Context) error {
	return Await(ctx, 2*time.Minute, func() error {
		status, err := p.Status(ctx)
		for _, pool := range status.Pools {
			for _, node := range pool.Nodes {
				if node.State != "ready" {
					return fmt.Errorf("%s is %s: %s", node.Name, node.State, node.Reason)
				}
			}
		}
		return err
	})
}
