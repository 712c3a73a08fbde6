package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hlb/hlb/internal/api"
)

const (
	defaultHistory = 20
	// A comment now and then keeps a quiet stream open through other proxies.
	keepAliveInterval = 15 * time.Second
	writeTimeout      = 30 * time.Second
)

// events sends history and then news, as server-sent events.
func (h *Handler) events(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	if id := r.Header.Get("Last-Event-ID"); id != "" {
		q.values.Set("after", id)
	}
	history, follow, after := q.number("history", defaultHistory), q.flag("follow", true), q.number("after", 0)
	if err := q.err(); err != nil {
		return err
	}
	serving, done := h.daemon.Serving(r.Context())
	defer done()
	if why := context.Cause(serving); why != nil {
		return why
	}

	w.Header().Set("Content-Type", "text/event-stream")
	events, more := h.daemon.Events(serving, after)
	if skip := len(events) - int(min(history, uint64(len(events)))); skip > 0 && !q.values.Has("after") {
		// An id alone tells a client that has seen no event where to resume.
		after, events = events[skip-1].ID, events[skip:]
		fmt.Fprintf(w, "id: %d\n\n", after)
	}
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()
	for sendEvents(w, events) == nil && follow {
		if len(events) > 0 {
			after = events[len(events)-1].ID
		}
		select {
		case <-more:
		case <-keepAlive.C:
		case <-serving.Done():
			follow = false // one more round, for the event that says why
		}
		events, more = h.daemon.Events(serving, after)
	}
	return nil
}

func sendEvents(w http.ResponseWriter, events []api.Event) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // a dead connection fails the flush too
	if len(events) == 0 {
		_, _ = io.WriteString(w, ":\n\n")
	}
	for _, event := range events {
		data, err := json.Marshal(event)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "id: %d\ndata: %s\n\n", event.ID, data)
	}
	return control.Flush()
}

// holdRoll answers as soon as the lock is taken, and ends the answer when it is
// let go.
func (h *Handler) holdRoll(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	id, o := q.text("id"), api.RollOptions{Holder: q.text("holder"), Hold: q.duration("hold")}
	if err := q.err(); err != nil {
		return err
	}
	// net/http notices that a caller has gone only once it has read the body.
	if _, err := io.Copy(io.Discard, http.MaxBytesReader(w, r.Body, maxBodySize)); err != nil {
		return api.Errorf(api.BadRequest, "this call takes no body")
	}
	return h.daemon.HoldRoll(r.Context(), r.PathValue("pool"), id, o, func() {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"locked":true}`+"\n")
		_ = http.NewResponseController(w).Flush() // a caller that left ends the context
	})
}

func (h *Handler) releaseRoll(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r)
	id := q.text("id")
	if err := q.err(); err != nil {
		return err
	}
	if err := h.daemon.ReleaseRoll(r.Context(), r.PathValue("pool"), id); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
