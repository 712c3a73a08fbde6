package churn

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/hlb/hlb/bench/load"
)

// patience is how long a request may take before it counts as failed.
const patience = time.Minute

// transport is a client's connections.
type transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// transport returns the i-th client's, and the target that it is for. The
// clients take turns at cleartext HTTP/1.1, the same over TLS, and HTTP/2.
func (s *stage) transport(i int) (transport, load.Target) {
	switch i % 3 {
	case 0:
		return &strictTransport{target: s.plain}, s.plain
	case 1:
		return &strictTransport{target: s.secure}, s.secure
	default:
		return &http.Transport{TLSClientConfig: s.secure.TLS.Clone(), ForceAttemptHTTP2: true}, s.secure
	}
}

// strictTransport is one HTTP/1.1 keep-alive connection at a time. net/http
// would quietly repeat a request whose connection was closed under it, which is
// the very loss that is being looked for.
type strictTransport struct {
	target load.Target
	conn   net.Conn
	r      *bufio.Reader
	// spent is set while the connection cannot carry another request.
	spent bool
}

func (t *strictTransport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if t.conn == nil || t.spent {
		t.CloseIdleConnections()
		if t.conn, err = net.DialTimeout("tcp", t.target.Addr, patience); err != nil {
			return nil, err
		}
		if t.target.TLS != nil {
			t.conn = tls.Client(t.conn, t.target.TLS)
		}
		t.r = bufio.NewReader(t.conn)
	}
	t.spent = true
	deadline, _ := request.Context().Deadline()
	_ = t.conn.SetDeadline(deadline)
	if err := request.Write(t.conn); err != nil {
		return nil, err
	}
	if response, err = http.ReadResponse(t.r, request); err != nil {
		return nil, err
	}
	t.spent = response.Close
	return response, nil
}

func (t *strictTransport) CloseIdleConnections() {
	if t.conn != nil {
		_ = t.conn.Close()
		t.conn = nil
	}
}

// exchange returns the body of a 200. It is deaf to the end of the run, so that
// every request that was begun is judged.
func exchange(via transport, limit time.Duration, method, url string, body io.Reader) (answer []byte, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	response, err := via.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err != nil {
		via.CloseIdleConnections()
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s %s", response.Proto, response.Status, response.Header.Get("Proxy-Status"))
	}
	return answer, nil
}

// makeRequests is the i-th client. One request in five is a POST.
func (s *stage) makeRequests(i int, due <-chan time.Time) {
	via, target := s.transport(i)
	defer via.CloseIdleConnections()
	for range due {
		id, epoch := s.lastID.Add(1), s.epoch.Load()
		method, body := http.MethodGet, []byte(nil)
		if id%5 == 0 {
			method, body = http.MethodPost, payload(id)
		}
		url := target.URL(fmt.Sprint("/work/", id))
		start := time.Now()
		answer, err := exchange(via, patience, method, url, bytes.NewReader(body))
		s.took(time.Since(start))
		switch {
		case err != nil:
			s.fail(failedRequests, epoch, fmt.Errorf("%s %s through %T: %w", method, url, via, err))
		case !bytes.Equal(answer, payload(id)):
			s.violate(mixUps, fmt.Errorf("%s %s got %d bytes: %.40q", method, url, len(answer), answer))
		case method == http.MethodPost:
			s.acknowledge(id)
		default:
			s.add(reads)
		}
	}
}
