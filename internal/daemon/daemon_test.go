package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/config"
	"github.com/hlb/hlb/internal/e2e"
)

// folder holds a config file, and all that a daemon makes of it.
type folder string

func newFolder(t *testing.T) folder {
	dir, err := os.MkdirTemp("/tmp", "hlb-") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return folder(dir)
}

func (f folder) load(text string) (*config.Config, error) {
	path := filepath.Join(string(f), "hlb.hcl")
	text += `
		state_dir = "state"
		listen { http = "127.0.0.1:0" }
		log { access = "access.log" }
		admin {
			socket = "admin.sock"
			listen = "127.0.0.1:0"
		}
	`
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return nil, err
	}
	return config.Load(path)
}

// run serves in this process until use returns.
func (f folder) run(t *testing.T, text string, use func(*api.Client)) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	report, err := Run(ctx, Options{
		Load:   func() (*config.Config, error) { return f.load(text) },
		Logger: zap.NewNop(),
		Ready: func(status *api.Status) {
			defer stop()
			client, _ := api.NewClient(status.Address(api.ListenAdminSocket), "")
			use(client)
		},
	})
	if err != nil || report.Cut != 0 {
		t.Fatalf("Run = %+v, %v", report, err)
	}
}

// sized has n nodes, and as many sites. Its probes reach nothing.
func sized(n int) string {
	var nodes, sites strings.Builder
	for i := range n {
		fmt.Fprintf(&nodes, "node \"n%d\" { address = \"unix:%d.sock\" }\n", i, i)
		fmt.Fprintf(&sites, "site \"s%d.localhost\" {\nroute \"/\" { pool = \"api\" }\n}\n", i)
	}
	return "pool \"api\" {\nreadiness { interval = \"1h\" }\n" + nodes.String() + "}\n" + sites.String()
}

func TestRunLeavesNothingBehind(t *testing.T) {
	f, before := newFolder(t), runtime.NumGoroutine()
	for range 2 { // the second needs the locks of the first
		f.run(t, sized(3), func(c *api.Client) {
			if _, err := c.Reload(t.Context()); err != nil {
				t.Error(err)
			}
			if _, err := c.Upgrade(t.Context()); api.CodeOf(err) != api.Conflict {
				t.Errorf("upgrading a daemon that does not own its process: %v", err)
			}
		})
	}
	e2e.Eventually(t, "every goroutine has ended", func() bool { return runtime.NumGoroutine() <= before })
}

// Bytes allocated stand in for time, which a busy machine would blur.
func TestReloadAndStatusGrowNoFasterThanTheConfig(t *testing.T) {
	cost := func(n int) (bytes uint64) {
		newFolder(t).run(t, sized(n), func(c *api.Client) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, errReload := c.Reload(t.Context())
			_, errStatus := c.Status(t.Context())
			runtime.ReadMemStats(&after)
			if errReload != nil || errStatus != nil {
				t.Error(errReload, errStatus)
			}
			bytes = after.TotalAlloc - before.TotalAlloc
		})
		return bytes
	}
	if small, large := cost(100), cost(1000); large > 15*small {
		t.Errorf("ten times the config took %d bytes against %d", large, small)
	}
}

func TestChanges(t *testing.T) {
	f := newFolder(t)
	between := func(old, next string) []string {
		before, errBefore := f.load(old)
		after, errAfter := f.load(next)
		if errBefore != nil || errAfter != nil {
			t.Fatal(errBefore, errAfter)
		}
		return changes(before, after)
	}
	got := between(sized(2), strings.Replace(sized(1), `"unix:0.sock"`, `"127.0.0.1:1"`, 1)+`monitor "job" { heartbeat = "1h" }`)
	want := []string{"changed node api/n0 to 127.0.0.1:1", "added monitor job", "removed site s1.localhost", "removed node api/n1"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := between(sized(1), sized(101)); len(got) != maxChanges+1 || got[maxChanges] != "and 150 more" {
		t.Errorf("a large change gave %q", got)
	}
}

func TestCheckMakesNothing(t *testing.T) {
	f := newFolder(t)
	cfg, err := f.load(sized(1))
	if err == nil {
		_, err = Check(cfg)
	}
	if entries, _ := os.ReadDir(string(f)); err != nil || len(entries) != 1 {
		t.Errorf("Check gave %v, and left %v", err, entries)
	}
}
