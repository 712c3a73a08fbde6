package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const progressInterval = 200 * time.Millisecond

func poolPath(pool string) string { return "/v1/pools/" + url.PathEscape(pool) }

func nodePath(pool, node string) string { return poolPath(pool) + "/nodes/" + url.PathEscape(node) }

// Status returns the whole picture.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return call[Status](ctx, c, request{method: http.MethodGet, path: "/v1/status"})
}

// Pool returns one pool.
func (c *Client) Pool(ctx context.Context, pool string) (*Pool, error) {
	return call[Pool](ctx, c, request{method: http.MethodGet, path: poolPath(pool)})
}

// Node returns one node with its history.
func (c *Client) Node(ctx context.Context, pool, node string) (*NodeDetail, error) {
	return call[NodeDetail](ctx, c, request{method: http.MethodGet, path: nodePath(pool, node)})
}

// Resolve splits POOL/NODE, or finds the pool of a bare NODE that is unique.
func (c *Client) Resolve(ctx context.Context, name string) (pool, node string, err error) {
	if pool, node, ok := strings.Cut(name, "/"); ok {
		if pool == "" || node == "" {
			return "", "", Errorf(BadRequest, "%q is not POOL/NODE", name)
		}
		return pool, node, nil
	}
	status, err := c.Status(ctx)
	if err != nil {
		return "", "", err
	}
	var matches []string
	for _, p := range status.Pools {
		for _, n := range p.Nodes {
			if n.Name == name {
				pool, matches = p.Name, append(matches, p.Name+"/"+name)
				break
			}
		}
	}
	switch len(matches) {
	case 0:
		return "", "", Errorf(NotFound, "no pool has a node %q; `hlb status` lists them", name)
	case 1:
		return pool, name, nil
	}
	return "", "", Errorf(Conflict, "several pools have a node %q; say %s", name, strings.Join(matches, " or "))
}

// Drain takes a node out of service, and blocks until it is idle or the
// deadline has passed. Ending ctx ends the wait but not the drain.
func (c *Client) Drain(ctx context.Context, pool, node string, o DrainOptions) (*DrainResult, error) {
	return c.drain(ctx, pool, node, o, request{method: http.MethodPost, path: nodePath(pool, node) + "/drain"})
}

// Remove drains a node and takes it out of its pool.
func (c *Client) Remove(ctx context.Context, pool, node string, o DrainOptions) (*DrainResult, error) {
	return c.drain(ctx, pool, node, o, request{method: http.MethodDelete, path: nodePath(pool, node)})
}

func (c *Client) drain(ctx context.Context, pool, node string, o DrainOptions, r request) (*DrainResult, error) {
	r.query, r.deadline = url.Values{}, deadlineAfter(o.Timeout)
	if o.Force {
		r.query.Set("force", "true")
	}
	if o.NoWait {
		r.query.Set("wait", "false")
	}
	if o.NoCut {
		r.query.Set("cut", "false")
	}
	if o.By != "" {
		r.query.Set("by", o.By)
	}
	if o.Progress != nil {
		watching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			for pause(watching, progressInterval) == nil {
				if detail, err := c.Node(watching, pool, node); err == nil {
					o.Progress(detail.Node)
				}
			}
		})
		defer watcher.Wait()
		defer stop()
	}
	return call[DrainResult](ctx, c, r)
}

// Enable ends a drain. The node serves once its health allows.
func (c *Client) Enable(ctx context.Context, pool, node string) (*NodeDetail, error) {
	return call[NodeDetail](ctx, c, request{method: http.MethodPost, path: nodePath(pool, node) + "/enable"})
}

// Add puts a node into a pool, or changes the one of that name.
func (c *Client) Add(ctx context.Context, pool, node string, n NewNode) (*NodeDetail, error) {
	body, err := json.Marshal(n)
	if err != nil {
		return nil, err
	}
	return call[NodeDetail](ctx, c, request{method: http.MethodPut, path: nodePath(pool, node), body: body})
}

// Wait blocks until probes newer than the call pass, drained or not: those of
// one node, or of the whole pool if node is "". A zero timeout is the daemon's
// default. When it runs out the error is TimedOut, and says what is failing.
func (c *Client) Wait(ctx context.Context, pool, node string, timeout time.Duration) (*WaitResult, error) {
	path := poolPath(pool)
	if node != "" {
		path = nodePath(pool, node)
	}
	return call[WaitResult](ctx, c, request{
		method: http.MethodPost, path: path + "/wait", query: url.Values{}, deadline: deadlineAfter(timeout),
	})
}

// Reload has the daemon read its config again. A bad one gives InvalidConfig.
func (c *Client) Reload(ctx context.Context) (*ReloadResult, error) {
	return call[ReloadResult](ctx, c, request{method: http.MethodPost, path: "/v1/reload"})
}

// Upgrade replaces the daemon with the binary that is now on disk.
func (c *Client) Upgrade(ctx context.Context) (*UpgradeResult, error) {
	return call[UpgradeResult](ctx, c, request{method: http.MethodPost, path: "/v1/upgrade"})
}

// Beat reports a heartbeat.
func (c *Client) Beat(ctx context.Context, monitor string) (*Monitor, error) {
	return call[Monitor](ctx, c, request{method: http.MethodPost, path: "/v1/monitors/" + url.PathEscape(monitor) + "/beat"})
}

// TestAlert sends a test alert to every webhook.
func (c *Client) TestAlert(ctx context.Context) (*AlertTest, error) {
	return call[AlertTest](ctx, c, request{method: http.MethodPost, path: "/v1/alerts/test"})
}

// Dashboard returns the dashboard's sign-in link.
func (c *Client) Dashboard(ctx context.Context) (*DashboardLink, error) {
	return call[DashboardLink](ctx, c, request{method: http.MethodPost, path: "/v1/dashboard/link"})
}
