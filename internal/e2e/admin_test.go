package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/api"
)

// callAdmin calls the API as curl would.
func callAdmin(t *testing.T, p *Proxy, method, target, body string) (status int, answer string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", p.Path("admin.sock")) },
	}}
	req, err := http.NewRequest(method, "http://hlb"+target, strings.NewReader(body))
	must(t, err)
	resp, err := client.Do(req)
	must(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(t, err)
	if kind := resp.Header.Get("Content-Type"); resp.StatusCode >= 400 && (kind != "application/problem+json" || !json.Valid(data)) {
		t.Errorf("%s %s failed with %s: %s", method, target, kind, data)
	}
	return resp.StatusCode, string(data)
}

func TestAdminCalls(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a")))
	const a, b = "/v1/pools/api/nodes/a", "/v1/pools/api/nodes/b"
	for _, c := range []struct {
		method, target, body string
		status               int
		want                 string
	}{
		{"GET", "/v1/status", "", 200, `"state":"ready"`},
		{"GET", a, "", 200, `"result":"pass"`},
		{"GET", "/health/live", "", 200, "ok"},
		{"GET", "/health/ready", "", 200, "ok"},
		{"GET", "/metrics", "", 200, "hlb_"},
		{"GET", "/v1/events?follow=false", "", 200, "api/a is ready"},
		{"GET", "/v2/status", "", 404, "not_found"},
		{"GET", "/v1/pools/apo", "", 404, "the pools are: api"},
		{"GET", b, "", 404, "its nodes are: a"},
		{"GET", a + "/drain", "", 405, "POST"},
		{"POST", a + "/drain", "", 409, "last_ready_node"},
		{"POST", a + "/drain?force&timeout=5", "", 400, "such as 30s"},
		{"POST", a + "/drain?force&timeout=-1s", "", 400, "timeout"},
		{"POST", a + "/drain?force=maybe", "", 400, "true or false"},
		{"POST", a + "/drain?force&timeuot=1s", "", 400, "timeuot"},
		{"POST", a + "/drain?force&by=a%0Ab", "", 400, "one line"},
		{"POST", a + "/drain?force&wait=false", "", 200, `"state":"drained"`},
		{"POST", a + "/enable", "", 200, `"name":"a"`},
		{"PUT", b, "", 400, "JSON"},
		{"PUT", b, `{"addr": "127.0.0.1:1"}`, 400, "addr"},
		{"PUT", b, `{"address": "unix:b.sock"}`, 400, "whole path"},
		{"PUT", b, `{"address": "no port"}`, 400, "no port"},
		{"PUT", b, `{"address": "unix:` + p.Path("b.sock") + `", "weight": -1}`, 400, "weight"},
		{"PUT", b, `{"address": "` + strings.Repeat("x", 20_000) + `"}`, 400, "JSON"},
		{"PUT", b + "%0A", `{"address": "unix:` + p.Path("b.sock") + `"}`, 400, "name"},
		{"PUT", b, `{"address": "unix:` + p.Path("b.sock") + `", "weight": 3}`, 200, `"weight":3`},
		{"DELETE", b, "", 200, `"cut":0`},
		{"POST", "/v1/monitors/nightly/beat", "", 404, "nightly"},
		{"POST", "/v1/alerts/test", "", 409, "webhook"},
		{"POST", "/v1/dashboard/link", "", 409, "listen"},
	} {
		if status, answer := callAdmin(t, p, c.method, c.target, c.body); status != c.status || !strings.Contains(answer, c.want) {
			t.Errorf("%s %s = %d %.300s; want %d with %q", c.method, c.target, status, answer, c.status, c.want)
		}
	}
}

func lockRoll(t *testing.T, p *Proxy, o api.RollOptions) *api.RollLock {
	t.Helper()
	lock, err := p.Admin.LockRoll(t.Context(), "api", o)
	must(t, err)
	t.Cleanup(lock.Release)
	return lock
}

func TestRollLockOutlastsReloadsAndUpgrades(t *testing.T) {
	t.Parallel()
	a := NewApp(t, "a")
	p := Start(t, Config(a))
	lock := lockRoll(t, p, api.RollOptions{Holder: "the first"})
	for _, change := range []func(){func() {}, func() { reload(t, p, Config(a)) }, func() { upgrade(t, p) }, func() { p.Wait() }} {
		change()
		_, err := p.Admin.LockRoll(t.Context(), "api", api.RollOptions{})
		wantCode(t, err, api.RollInProgress, "the first")
	}
	lock.Release()
	lock = lockRoll(t, p, api.RollOptions{})
	p.Kill()
	<-lock.Lost()
}

func TestRollLockDiesWithItsHolder(t *testing.T) {
	t.Parallel()
	p := Start(t, Config(NewApp(t, "a")))
	holder, err := net.Dial("unix", p.Path("admin.sock"))
	must(t, err)
	fmt.Fprint(holder, "POST /v1/pools/api/roll HTTP/1.1\r\nHost: hlb\r\nContent-Length: 2\r\n\r\n{}")
	p.Await("the lock is taken", func(s *api.Status) bool { return s.Pools[0].Roll != nil })
	holder.Close()
	p.Await("the lock is free", func(s *api.Status) bool { return s.Pools[0].Roll == nil })
}

func TestRollLockHoldsRequestsForAPoolOfOne(t *testing.T) {
	t.Parallel()
	p := Start(t, Pool("api", `hold = "0s"`, NewApp(t, "a"))+Site)
	lock := lockRoll(t, p, api.RollOptions{Hold: time.Hour})
	drainNode(t, p, "a", api.DrainOptions{Force: true})
	request := later(func() string { return post(http.DefaultClient, p.URL) })
	p.Await("the request is held", func(s *api.Status) bool { return s.Pools[0].Held == 1 })
	expect(t, p.Run("enable", "a"), 0)
	if got := request(); got != "200 a" {
		t.Errorf("the held request got: %s", got)
	}

	lock.Release()
	drainNode(t, p, "a", api.DrainOptions{Force: true})
	if status, _ := p.Get("/"); status != http.StatusServiceUnavailable {
		t.Errorf("with the lock gone, a request got %d", status)
	}
}
