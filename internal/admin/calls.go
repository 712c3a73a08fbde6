package admin

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/hlb/hlb/internal/api"
)

const maxBodySize = 16 << 10

func (h *Handler) status(r *http.Request) (*api.Status, error) {
	return h.daemon.Status(r.Context()), nil
}

func (h *Handler) pool(r *http.Request) (*api.Pool, error) {
	return h.daemon.Pool(r.Context(), r.PathValue("pool"))
}

func (h *Handler) node(r *http.Request) (*api.NodeDetail, error) {
	return h.daemon.Node(r.Context(), r.PathValue("pool"), r.PathValue("node"))
}

func (h *Handler) drain(r *http.Request) (*api.DrainResult, error) {
	o, err := drainOptions(r)
	if err != nil {
		return nil, err
	}
	return h.daemon.Drain(r.Context(), r.PathValue("pool"), r.PathValue("node"), o)
}

func (h *Handler) remove(r *http.Request) (*api.DrainResult, error) {
	o, err := drainOptions(r)
	if err != nil {
		return nil, err
	}
	return h.daemon.Remove(r.Context(), r.PathValue("pool"), r.PathValue("node"), o)
}

func drainOptions(r *http.Request) (api.DrainOptions, error) {
	q := readQuery(r)
	o := api.DrainOptions{
		Timeout: q.duration("timeout"),
		Force:   q.flag("force", false),
		NoWait:  !q.flag("wait", true),
		NoCut:   !q.flag("cut", true),
		By:      q.text("by"),
	}
	return o, q.err()
}

func (h *Handler) enable(r *http.Request) (*api.NodeDetail, error) {
	return h.daemon.Enable(r.Context(), r.PathValue("pool"), r.PathValue("node"))
}

func (h *Handler) add(r *http.Request) (*api.NodeDetail, error) {
	var node api.NewNode
	body := json.NewDecoder(io.LimitReader(r.Body, maxBodySize))
	body.DisallowUnknownFields()
	if err := body.Decode(&node); err != nil {
		return nil, api.Errorf(api.BadRequest, `the body must be JSON such as {"address": "127.0.0.1:4173"}: %v`, err)
	}
	return h.daemon.Add(r.Context(), r.PathValue("pool"), r.PathValue("node"), node)
}

func (h *Handler) wait(r *http.Request) (*api.WaitResult, error) {
	q := readQuery(r)
	timeout := q.duration("timeout")
	if err := q.err(); err != nil {
		return nil, err
	}
	return h.daemon.Wait(r.Context(), r.PathValue("pool"), r.PathValue("node"), timeout)
}

func (h *Handler) reload(r *http.Request) (*api.ReloadResult, error) {
	return h.daemon.Reload(r.Context())
}

func (h *Handler) upgrade(r *http.Request) (*api.UpgradeResult, error) {
	return h.daemon.Upgrade(r.Context())
}

func (h *Handler) beat(r *http.Request) (*api.Monitor, error) {
	return h.daemon.Beat(r.Context(), r.PathValue("name"))
}

func (h *Handler) testAlert(r *http.Request) (*api.AlertTest, error) {
	return h.daemon.TestAlert(r.Context())
}

func (h *Handler) dashboard(r *http.Request) (*api.DashboardLink, error) {
	return h.daemon.Dashboard(r.Context())
}

func (h *Handler) live(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"status":"ok"}`+"\n") // fails only if the caller has left
	return nil
}

// ready fails only at shutdown. After an upgrade, the successor is taking
// connections on the same ports.
func (h *Handler) ready(w http.ResponseWriter, r *http.Request) error {
	serving, done := h.daemon.Serving(r.Context())
	defer done()
	if why := context.Cause(serving); api.CodeOf(why) == api.ShuttingDown {
		return why
	}
	return h.live(w, r)
}
