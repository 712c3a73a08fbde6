package api

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const maxEventSize = 1 << 20

// EventOptions selects events.
type EventOptions struct {
	// History is how many past events come first.
	History int
	// Follow goes on with new events until the context ends or the daemon stops.
	Follow bool
}

// Events calls each for every event, and stops at the first error it returns.
func (c *Client) Events(ctx context.Context, o EventOptions, each func(Event) error) error {
	query := url.Values{"history": {strconv.Itoa(o.History)}, "follow": {strconv.FormatBool(o.Follow)}}
	for {
		body, err := c.open(ctx, request{method: http.MethodGet, path: "/v1/events", query: query})
		if err != nil {
			return err
		}
		err = readEvents(body, query, each)
		body.Close()
		if err != nil || !o.Follow {
			return err
		}
		// An upgrade ends the stream, and the new process takes it up.
		if err := pause(ctx, retryPause); err != nil {
			return err
		}
	}
}

// readEvents reads one stream, and notes in query where the next should start.
func readEvents(body io.Reader, query url.Values, each func(Event) error) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEventSize)
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(": "))
		switch string(field) {
		case "id":
			query.Set("after", string(value))
		case "data":
			var event Event
			if err := json.Unmarshal(value, &event); err != nil {
				return fmt.Errorf("read an event: %w", err)
			}
			if err := each(event); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: the event stream broke off", ErrUnreachable)
	}
	return lines.Err()
}

// RollOptions describes a roll to the daemon.
type RollOptions struct {
	// Holder is shown in status, and to whoever is refused the lock.
	Holder string
	// Hold makes requests wait this long for a node, in place of the pool's own
	// hold, while the lock is taken. A roll of a pool of one needs it.
	Hold time.Duration
}

// RollLock is the sole right to roll a pool. It lasts as long as a connection
// to the daemon, so a holder that is killed leaves nothing behind.
type RollLock struct {
	client *Client
	pool   string
	id     string
	stop   context.CancelFunc
	done   chan struct{}
}

// LockRoll takes a pool's roll lock, or fails with RollInProgress. The lock is
// kept through upgrades, and until Release even if ctx ends, since a roll that
// is interrupted may still have to roll back.
func (c *Client) LockRoll(ctx context.Context, pool string, o RollOptions) (*RollLock, error) {
	held, stop := context.WithCancel(context.WithoutCancel(ctx))
	lock := &RollLock{client: c, pool: pool, id: rand.Text(), stop: stop, done: make(chan struct{})}
	r := request{method: http.MethodPost, path: poolPath(pool) + "/roll", query: url.Values{
		"id": {lock.id}, "holder": {o.Holder}, "hold": {o.Hold.String()},
	}}
	detach := context.AfterFunc(ctx, stop)
	body, err := c.open(held, r)
	detach()
	if err != nil {
		stop()
		return nil, err
	}
	go func() {
		defer close(lock.done)
		for err == nil {
			_, _ = io.Copy(io.Discard, body) // however it ends, the next step is to ask again
			body.Close()
			if err = pause(held, retryPause); err == nil {
				body, err = c.open(held, r)
			}
		}
	}()
	return lock, nil
}

// Lost is closed once the lock is no longer held.
func (l *RollLock) Lost() <-chan struct{} { return l.done }

// Release gives the lock up. When it returns, another roll can start.
func (l *RollLock) Release() {
	l.stop()
	<-l.done
	// The closed connection frees the lock too, but only once the daemon notices.
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	r := request{method: http.MethodDelete, path: poolPath(l.pool) + "/roll", query: url.Values{"id": {l.id}}}
	if body, err := l.client.open(ctx, r); err == nil {
		body.Close()
	}
}
