package stress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
)

const (
	headStart   = "GET / HTTP/1.1\r\nHost: localhost\r\nLong: "
	smallPost   = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 60000\r\n\r\n"
	largePost   = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 60000000\r\n\r\n"
	helloStart  = "\x16\x03\x01\x10\x00\x01"
	fewFiles    = 256
	growthLimit = 5 << 20
)

var cases = []stressCase{
	{name: "silent", run: hostile{}.crowd},
	{name: "head-stall", run: hostile{opening: headStart}.crowd},
	{name: "head-drip", run: hostile{opening: headStart, drip: true}.crowd},
	{name: "body-stall", run: hostile{opening: smallPost + strings.Repeat("x", 59_000)}.crowd},
	{name: "body-drip", run: hostile{opening: largePost, drip: true}.crowd},
	{name: "handshake-stall", run: hostile{opening: helloStart, secure: true}.crowd},
	{name: "handshake-drip", run: hostile{opening: helloStart, secure: true, drip: true}.crowd},
	{name: "never-read", run: hostile{opening: "GET /odd/endless HTTP/1.1\r\nHost: localhost\r\n\r\n", deaf: true}.crowd},
	{name: "descriptors", descriptors: fewFiles, run: exhaustDescriptors},
	{name: "descriptors-taken", run: takeDescriptors},
	{name: "log-disk-full", accessLog: "/dev/full", run: floodLog},
	{name: "log-pipe-unread", accessLog: unreadPipe, run: floodLog},
	{name: "gibibyte", run: moveGibibytes},
	{name: "odd-node", run: askOddNode},
}

// hostile is a client that keeps a connection without finishing with it.
type hostile struct {
	opening string
	secure  bool
	// drip sends a byte every second, and deaf never reads.
	drip, deaf bool
}

// crowd checks that hlb ends every one of many such clients.
func (h hostile) crowd(t *trial) (string, error) {
	address := t.plain.Addr
	if h.secure {
		address = t.secure.Addr
	}
	var group errgroup.Group
	var longest atomic.Int64
	for range t.Clients {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return "", err
		}
		group.Go(func() error {
			began := time.Now()
			err := h.hold(t.ctx, conn)
			longest.Store(max(longest.Load(), int64(time.Since(began))))
			return err
		})
	}
	err := group.Wait()
	return fmt.Sprintf("%d clients, each ended within %.1f s", t.Clients, time.Duration(longest.Load()).Seconds()), err
}

// hold returns nil once hlb has refused the request or closed the connection.
func (h hostile) hold(ctx context.Context, conn net.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if h.deaf {
		_ = conn.(*net.TCPConn).SetReadBuffer(4 << 10)
	}
	_, err := io.WriteString(conn, h.opening)
	for err == nil {
		if h.deaf {
			// Only a write shows a close to a client that does not read.
			time.Sleep(time.Second)
			_, err = io.WriteString(conn, "\r\n")
			continue
		}
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		if _, err = conn.Read(make([]byte, 1)); !isTimeout(err) {
			break
		}
		if err = nil; h.drip {
			_, err = io.WriteString(conn, "x")
		}
	}
	return ctx.Err()
}

func isTimeout(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

// exhaustDescriptors opens four times as many idle connections as hlb may hold.
func exhaustDescriptors(t *trial) (string, error) {
	began := time.Now()
	before, errBefore := t.family.CPUTime()
	crowd, err := load.Gather(t.ctx, load.HTTP1(t.plain, ordinary), 4*fewFiles)
	after, errAfter := t.family.CPUTime()
	share := 100 * (after - before).Seconds() / time.Since(began).Seconds()
	crowd.Close()
	recovery, errRecovery := t.recovery()
	if share > 50 {
		err = errors.Join(err, fmt.Errorf("hlb used %.0f%% of a core", share))
	}
	return fmt.Sprintf("%d clients served with %d descriptors, at %.0f%% of a core; %s", len(crowd), fewFiles, share, recovery),
		errors.Join(err, errBefore, errAfter, errRecovery)
}

// takeDescriptors lowers the limit under a running hlb, which it cannot foresee.
func takeDescriptors(t *trial) (string, error) {
	limit := fmt.Sprintf("--nofile=%d", fewFiles)
	if said, err := exec.CommandContext(t.ctx, "prlimit", "--pid", strconv.Itoa(t.proxy.PID), limit).CombinedOutput(); err != nil {
		return "", fmt.Errorf("prlimit: %w: %s", err, said)
	}
	return exhaustDescriptors(t)
}

// recovery times a new client's request, which must take under a second.
func (t *trial) recovery() (string, error) {
	began := time.Now()
	crowd, err := load.Gather(t.ctx, load.HTTP1(t.plain, ordinary), 1)
	crowd.Close()
	took := time.Since(began)
	if took > time.Second {
		err = errors.Join(err, fmt.Errorf("recovery took %v", took))
	}
	return fmt.Sprintf("then a new one in %v", took.Round(100*time.Microsecond)), err
}

// floodLog writes far more lines than the log can hold back.
func floodLog(t *trial) (string, error) {
	long := ordinary
	long.Header = []string{"User-Agent: " + strings.Repeat("x", 1000)}
	crowd, err := load.Gather(t.ctx, load.HTTP1(t.plain, long), 16)
	if err != nil {
		crowd.Close()
		return "", err
	}
	defer crowd.Close()
	result, err := crowd.Drive(t.ctx, len(crowd), 0, load.Window{Duration: 3 * time.Second, Opened: func() {}, Closed: func() {}})
	if err != nil {
		return "", err
	}
	metrics, err := t.proxy.Admin(t.ctx, "/metrics")
	dropped := droppedLines.FindSubmatch(metrics)
	if dropped == nil {
		return "", errors.Join(err, errors.New("no dropped line was counted"))
	}
	return fmt.Sprintf("%d more requests served, %s lines dropped", len(result.Latencies), dropped[1]), nil
}

var droppedLines = regexp.MustCompile(`hlb_log_dropped_lines_total\{log="access"\} ([1-9].*)`)

// moveGibibytes sends one each way to a slow reader, in cleartext and over TLS.
func moveGibibytes(t *trial) (string, error) {
	before := t.peak.Load()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: t.secure.TLS}}
	defer client.CloseIdleConnections()
	for _, target := range []load.Target{t.plain, t.secure} {
		var uploaded, downloaded int64
		err := fetch(t.ctx, client, target.URL("/odd/upload"), io.LimitReader(zeros{}, gibibyte), func(r *http.Response) (err error) {
			_, err = fmt.Fscan(r.Body, &uploaded)
			return err
		})
		err = errors.Join(err, fetch(t.ctx, client, target.URL("/odd/download"), nil, func(r *http.Response) (err error) {
			downloaded, err = readSlowly(r.Body)
			return err
		}))
		if err != nil || uploaded != gibibyte || downloaded != gibibyte {
			return "", errors.Join(err, fmt.Errorf("%d bytes went up and %d came down", uploaded, downloaded))
		}
	}
	growth := t.peak.Load() - before
	seen := fmt.Sprintf("4 GiB moved with %.1f MiB more memory", float64(growth)/(1<<20))
	if growth > growthLimit {
		return "", errors.New(seen)
	}
	return seen, nil
}

// askOddNode meets garbage and endless heads. The node's health answer has been
// endless all along.
func askOddNode(t *trial) (string, error) {
	const each = 100
	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	for range each {
		for _, path := range []string{"/odd/garbage", "/odd/headers", "/odd/line"} {
			if err := fetch(t.ctx, client, t.plain.URL(path), nil, func(r *http.Response) error {
				if r.StatusCode != http.StatusBadGateway {
					return fmt.Errorf("%s got %s", path, r.Status)
				}
				return nil
			}); err != nil {
				return "", err
			}
		}
	}
	return fmt.Sprintf("%d bad answers became 502", 3*each), rig.Sleep(t.ctx, 2*time.Second)
}

func fetch(ctx context.Context, client *http.Client, url string, body io.Reader, check func(*http.Response) error) error {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return check(response)
}
