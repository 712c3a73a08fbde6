package drills

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hlb/hlb/bench/load"
)

const (
	// patience is how long a client waits for an answer.
	patience       = 10 * time.Second
	instanceHeader = "X-Instance"
)

// call is how one request went.
type call struct {
	write, ok bool
	sent      time.Time
	took      time.Duration
	// instance is the address of the one that answered, if any.
	instance string
}

// client sends requests to a proxy, and keeps how each went.
type client struct {
	url       string
	transport http.Transport
	lastID    atomic.Int64
	// fellBehind is set if the machine was too busy to keep up the rate.
	fellBehind bool

	mu    sync.Mutex
	calls []call
}

// send makes one request: a POST if it has a body. It is good if the answer is
// 200 and echoes the request's own id.
func (c *client) send(ctx context.Context, body io.Reader, length int) call {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result := call{write: body != nil, sent: time.Now()}
	id, method := strconv.FormatInt(c.lastID.Add(1), 10), http.MethodGet
	if result.write {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+"/?"+id, body)
	if err != nil {
		return result
	}
	request.ContentLength = int64(length)
	if response, err := c.transport.RoundTrip(request); err == nil {
		answer, err := io.ReadAll(response.Body)
		response.Body.Close()
		result.ok = err == nil && response.StatusCode == http.StatusOK && string(answer) == id
		result.instance = response.Header.Get(instanceHeader)
	}
	result.took = time.Since(result.sent)
	return result
}

func (c *client) record(result call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, result)
}

func (c *client) post(ctx context.Context) call {
	const order = `{"item":4173,"count":1}`
	return c.send(ctx, strings.NewReader(order), len(order))
}

// steady sends requests at a rate whatever becomes of earlier ones, one in five
// a POST, for as long as during runs. It waits for their answers.
func (c *client) steady(ctx context.Context, rate float64, during func() error) error {
	paced, stop := context.WithCancel(ctx)
	due := make(chan time.Time)
	var running sync.WaitGroup
	var paceErr error
	began, sent := time.Now(), 0
	running.Go(func() { paceErr = load.Pace(paced, rate, due) })
	running.Go(func() {
		for range due {
			if sent++; sent%5 == 0 {
				running.Go(func() { c.record(c.post(ctx)) })
			} else {
				running.Go(func() { c.record(c.send(ctx, nil, 0)) })
			}
		}
	})
	err := during()
	stop()
	planned := time.Since(began).Seconds() * rate
	running.Wait()
	c.fellBehind = float64(sent+1) < 0.97*planned
	return errors.Join(err, paceErr)
}

// dribble is a body that arrives a piece at a time.
type dribble struct {
	piece int
	pause time.Duration
}

func (d dribble) Read(p []byte) (int, error) {
	time.Sleep(d.pause)
	n := min(len(p), d.piece)
	clear(p[:n])
	return n, nil
}
