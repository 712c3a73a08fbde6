package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hlb/hlb/internal/api"
)

func TestReviveRestartsDeadNodesButNoDrainedOne(t *testing.T) {
	t.Parallel()
	drained, dead := NewApp(t, "drained"), NewApp(t, "dead")
	p := Start(t, Pool("api", `liveness {
    path     = "/ready"
    interval = "100ms"
    timeout  = "10s"
  }`, drained, dead, NewApp(t, "well"))+Pool("plain", "", drained)+Site)
	expectCommand(t, p, []string{"revive", "plain", "--exec", "true"}, 1, "no liveness probe")
	Eventually(t, "both are alive", func() bool {
		return p.Node("api/drained").Liveness.State == api.Alive && p.Node("api/dead").Liveness.State == api.Alive
	})
	expectCommand(t, p, []string{"drain", "api/drained"}, 0)
	drained.Sick.Store(true)
	Eventually(t, "the drained node is dead", func() bool { return p.Node("api/drained").Liveness.State == api.Dead })

	revive := startJob(t, p, "revive", "api", "--exec", "echo {name} {address} >> ran", "--backoff", "100ms", "--grace", "100ms")
	dead.Sick.Store(true)
	revive.await("not again for at least 200ms")
	expectCommand(t, p, []string{"status"}, 0, "LIVENESS")

	p.Kill()
	revive.await("restarting nothing for now")
	dead.Sick.Store(false)
	p.Start()
	revive.await("watching again")
	ran := contents(p.Path("ran"))
	if status := revive.stop(os.Interrupt); status != 0 || strings.ReplaceAll(ran, fmt.Sprintln("dead", dead.Address), "") != "" {
		t.Errorf("status %d, after it restarted:\n%s", status, ran)
	}
}
