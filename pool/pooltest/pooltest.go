// Package pooltest runs pools for the tests of other packages.
package pooltest

import (
	"strconv"
	"testing"
	"time"

	"github.com/hlb/hlb/checker"
	"github.com/hlb/hlb/pool"
)

// Settings describes a pool with nodes n1, n2 and so on at the addresses. It
// takes them in turn, starting with n1. It probes them too rarely to ever take
// one out, and ejects none, so that a test sees the request path alone.
func Settings(name string, addresses ...string) pool.Settings {
	s := pool.Defaults(name)
	s.Balance = pool.RoundRobin
	s.SlowStart = 0
	s.Ejection.Enabled = false
	s.Readiness.Interval = time.Hour
	s.Readiness.Timeout = 10 * time.Second
	for i, address := range addresses {
		s.Nodes = append(s.Nodes, pool.NodeSettings{Name: "n" + strconv.Itoa(i+1), Address: address})
	}
	return s
}

// Start runs a pool until the test ends. Every node is ready at once, as after
// an upgrade, whether or not anything listens at its address.
func Start(t testing.TB, s pool.Settings) *pool.Pool {
	t.Helper()
	passed := pool.ProbeVerdict{
		Health: checker.Health{Streak: checker.Streak{Up: true}, Proven: true},
		Latest: &checker.Result{Time: time.Now()},
	}
	var verdicts []pool.Verdict
	for _, node := range s.Nodes {
		verdicts = append(verdicts, pool.Verdict{Pool: s.Name, Node: node, Readiness: passed})
	}
	set := pool.NewSet(pool.Options{Verdicts: verdicts})
	t.Cleanup(set.Close)
	if err := set.Apply([]pool.Settings{s}); err != nil {
		t.Fatal(err)
	}
	return set.Pool(s.Name)
}
