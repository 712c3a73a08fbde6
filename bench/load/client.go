package load

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
)

// Client makes one call at a time, and checks its answer.
type Client interface {
	Call() error
	Close() error
}

// Dialer makes a client, whose calls fail once ctx has ended.
type Dialer func(ctx context.Context) (Client, error)

// Target is a server on loopback.
type Target struct {
	Addr string
	// TLS is nil for cleartext.
	TLS *tls.Config
}

// URL returns the address of a path on the target.
func (t Target) URL(path string) string {
	if t.TLS != nil {
		return "https://" + t.Addr + path
	}
	return "http://" + t.Addr + path
}

// Request is a request, and what its answer must be like.
type Request struct {
	Path string
	// Header has whole lines.
	Header []string
	// Body makes it a POST.
	Body []byte
	// Close gives each request a connection of its own.
	Close bool
	// Want is the length of the answer's body. With Gzip, the answer must be
	// compressed instead.
	Want int
	Gzip bool
}

func (r Request) method() string {
	if r.Body != nil {
		return http.MethodPost
	}
	return http.MethodGet
}

func (r Request) http1() []byte {
	text := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: localhost\r\nUser-Agent: bench\r\nAccept: */*\r\n", r.method(), r.Path)
	for _, line := range r.Header {
		text = append(text, line+"\r\n"...)
	}
	if r.Close {
		text = append(text, "Connection: close\r\n"...)
	}
	if r.Gzip {
		text = append(text, "Accept-Encoding: gzip\r\n"...)
	}
	if r.Body != nil {
		text = fmt.Appendf(text, "Content-Length: %d\r\n", len(r.Body))
	}
	return append(append(text, "\r\n"...), r.Body...)
}

func (r Request) check(length int, gzip bool) error {
	switch {
	case gzip != r.Gzip:
		return fmt.Errorf("the answer's compression is %t, not %t", gzip, r.Gzip)
	case !gzip && length != r.Want:
		return fmt.Errorf("the answer has %d bytes, not %d", length, r.Want)
	}
	return nil
}

// Fetch makes the request once through net/http, checks the answer, and
// returns it with its body consumed.
func (r Request) Fetch(ctx context.Context, t Target, via http.RoundTripper) (header, trailer http.Header, err error) {
	request, err := http.NewRequestWithContext(ctx, r.method(), t.URL(r.Path), bytes.NewReader(r.Body))
	if err != nil {
		return nil, nil, err
	}
	request.Host = "localhost"
	request.Header.Set("Accept-Encoding", "identity")
	if r.Gzip {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	for _, line := range r.Header {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Add(name, value)
	}
	response, err := via.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	var body bytes.Buffer
	if _, err := body.ReadFrom(response.Body); err != nil {
		return nil, nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("the answer is %s", response.Status)
	}
	return response.Header, response.Trailer, r.check(body.Len(), response.Header.Get("Content-Encoding") == "gzip")
}

// HTTP1 makes clients that repeat the request over HTTP/1.1. They connect at
// their first call, and again whenever an answer says to close.
func HTTP1(t Target, r Request) Dialer {
	text := r.http1()
	return func(ctx context.Context) (Client, error) {
		return &http1Client{ctx: ctx, target: t, request: r, text: text, status: "200"}, nil
	}
}

type http1Client struct {
	ctx     context.Context
	target  Target
	request Request
	text    []byte
	status  string

	conn net.Conn
	r    *bufio.Reader
}

func (c *http1Client) Call() error {
	if c.conn == nil {
		if err := c.connect(); err != nil {
			return err
		}
	}
	if _, err := c.conn.Write(c.text); err != nil {
		return err
	}
	line, err := c.r.ReadSlice('\n')
	if err != nil {
		return err
	}
	if _, rest, _ := bytes.Cut(line, []byte(" ")); !bytes.HasPrefix(rest, []byte(c.status)) {
		return fmt.Errorf("the answer is %s", bytes.TrimSpace(line))
	}
	h, err := readHead(c.r)
	if err != nil {
		return err
	}
	length, err := h.skipBody(c.r)
	if err != nil {
		return err
	}
	if h.close || c.request.Close {
		// Whoever closes first is left in TIME_WAIT, and a client would soon
		// run out of ports.
		_, _ = c.r.Peek(1)
		_ = c.Close()
	}
	return c.request.check(length, h.gzip)
}

func (c *http1Client) connect() error {
	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(c.ctx, "tcp", c.target.Addr)
	if err != nil {
		return err
	}
	c.conn = boundConn{conn, context.AfterFunc(c.ctx, func() { _ = conn.Close() })}
	if c.target.TLS != nil {
		c.conn = tls.Client(c.conn, c.target.TLS)
	}
	if c.r == nil {
		c.r = bufio.NewReader(nil)
	}
	c.r.Reset(c.conn)
	return nil
}

func (c *http1Client) Close() error {
	conn := c.conn
	if c.conn = nil; conn == nil {
		return nil
	}
	return conn.Close()
}

// boundConn is a connection that the end of a context closes.
type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
