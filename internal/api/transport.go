package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// ErrUnreachable is wrapped by the error of a call that found no daemon.
var ErrUnreachable = errors.New("cannot reach hlb")

const (
	dialTimeout    = 5 * time.Second
	maxProblemSize = 4 << 20
	// maxRedirections bounds how many upgrades one call follows.
	maxRedirections = 100
	retryPause      = 50 * time.Millisecond
)

// Client calls a daemon. It is safe for concurrent use, holds no connection
// between calls, and follows the daemon through upgrades.
type Client struct {
	base  string
	token string
	http  http.Client
}

// NewClient returns a client for target: a socket's path, an http or https
// URL, or "" for the user's own socket and then the system's. Only a URL needs
// a token.
func NewClient(target, token string) (*Client, error) {
	// A kept connection would go on talking to a process that an upgrade replaced.
	transport := &http.Transport{DisableKeepAlives: true, TLSHandshakeTimeout: dialTimeout}
	c := &Client{base: "http://hlb", token: token, http: http.Client{Transport: transport}}
	switch {
	case target == "":
		transport.DialContext = dialSockets(defaultSockets())
	case strings.Contains(target, "://") && !strings.HasPrefix(target, "unix:"):
		u, err := url.Parse(target)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, errors.New("the admin address must be a socket's path or a URL such as http://127.0.0.1:9900")
		}
		c.base = u.Scheme + "://" + u.Host + strings.TrimSuffix(u.EscapedPath(), "/")
		transport.DialContext = dialTCP
	default:
		transport.DialContext = dialSockets([]string{strings.TrimPrefix(target, "unix:")})
	}
	return c, nil
}

func dialTCP(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return conn, nil
}

func dialSockets(paths []string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		for _, path := range paths {
			conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "unix", path)
			if err == nil {
				return conn, nil
			}
			if errors.Is(err, fs.ErrPermission) {
				return nil, fmt.Errorf("%w: %s belongs to another user; try sudo", ErrUnreachable, path)
			}
		}
		return nil, fmt.Errorf("%w: nothing listens at %s; start it with `hlb run`, or name its socket with --admin or HLB_ADMIN",
			ErrUnreachable, strings.Join(paths, " or "))
	}
}

// request is one call.
type request struct {
	method, path string
	query        url.Values
	body         []byte
	// deadline, if set, is sent as the timeout that is left at each attempt.
	deadline time.Time
}

// open makes a call and returns the body of a successful answer.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	for attempt := 0; ; attempt++ {
		body, err := c.send(ctx, r)
		if CodeOf(err) != Superseded || attempt == maxRedirections {
			return body, err
		}
		if err := pause(ctx, retryPause); err != nil {
			return nil, err
		}
	}
}

func (c *Client) send(ctx context.Context, r request) (io.ReadCloser, error) {
	if !r.deadline.IsZero() {
		r.query.Set("timeout", max(time.Until(r.deadline).Round(10*time.Millisecond), time.Millisecond).String())
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		err = errors.Unwrap(err) // the URL says nothing to a user of the socket
		if ctx.Err() != nil || errors.Is(err, ErrUnreachable) {
			return nil, err
		}
		return nil, fmt.Errorf("hlb gave no answer: %w", err)
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	problem := new(Problem)
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxProblemSize)).Decode(problem); err != nil || problem.Detail == "" {
		return nil, fmt.Errorf("the answer %q does not come from hlb's admin API", resp.Status)
	}
	return nil, problem
}

// call makes a call and decodes its answer.
func call[T any](ctx context.Context, c *Client, r request) (*T, error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	result := new(T)
	if err := json.NewDecoder(body).Decode(result); err != nil {
		return nil, fmt.Errorf("read hlb's answer: %w", err)
	}
	return result, nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func deadlineAfter(timeout time.Duration) time.Time {
	if timeout == 0 {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}
