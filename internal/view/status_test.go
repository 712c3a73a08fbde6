package view

import (
	"strings"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/console"
)

func TestStatusShowsAllThatNeedsAttention(t *testing.T) {
	now := time.Date(2030, 6, 1, 12, 0, 0, 0, time.Local)
	earlier := now.Add(-90 * time.Second)
	status := &api.Status{
		Version: "1.0.0", PID: 7, Started: earlier, Connections: 1,
		Listeners:  []api.Listener{{Kind: api.ListenHTTPS, Address: ":443"}, {Kind: api.ListenAdminSocket, Address: "/a.sock"}},
		LastReload: &api.ReloadAttempt{Time: earlier, Error: "hlb.hcl:1: a mistake"},
		Pools: []api.Pool{{
			Name: "api", Serving: 1, Held: 2, Roll: &api.Roll{Holder: "process 9", Since: earlier},
			Nodes: []api.Node{
				{Name: "a", Address: "a:1", State: api.Damped, Serving: true, Since: earlier, InFlight: 3, Streams: 1, RecentProbes: "ffpfpfpfpfpd", Reason: "flaps"},
				{Name: "b", Address: "b:1", State: api.Starting, Since: now, Weight: 2, Origin: api.FromCommand},
			},
		}},
		Certificates: []api.Certificate{
			{Names: []string{"a.test"}, Source: "acme", Error: "the CA is down"},
			{Names: []string{"b.test"}, Source: "b.pem", Expires: now.Add(50 * time.Hour)},
			{Names: []string{"c.test"}, Source: "c.pem", Expires: earlier},
		},
		Monitors:     []api.Monitor{{Name: "backup", Kind: "heartbeat", State: "down", Since: earlier, Reason: "late"}},
		OldProcesses: []api.OldProcess{{PID: 6, Version: "0.9.0", Since: earlier, Connections: 2}},
	}
	const want = `hlb 1.0.0  pid 7, up 1m30s, 1 connection, https :443

pool api  1 of 2 serving, 2 requests held, rolled by process 9 for 1m30s
  NODE  ADDRESS  STATE     FOR    IN FLIGHT  PROBES      WHY
  a     a:1      damped    1m30s  3          +x+x+x+x+~  flaps [still serving, 1 stream]
  b     b:1      starting  0s     0                      [weight 2, added by command, overrides the file]

CERTIFICATE  SOURCE  EXPIRES                LAST ERROR
a.test       acme    not issued yet         the CA is down
b.test       b.pem   2030-06-03, in 2d02h
c.test       c.pem   expired on 2030-06-01

MONITOR  KIND       STATE  FOR    WHY
backup   heartbeat  down   1m30s  late

warning: a reload failed 1m30s ago, and the configuration from before it is serving:
hlb.hcl:1: a mistake
warning: process 6 (hlb 0.9.0) was replaced 1m30s ago and is finishing 2 connections
`
	var got strings.Builder
	if Status(console.New(&got), status, now); got.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &got, want)
	}
}
