package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hlb/hlb/internal/api"
)

// postgres is a database of the test's own, on a Unix socket.
type postgres struct {
	t        *testing.T
	bin, dir string
	// owner is set for root, as which PostgreSQL refuses to run.
	owner  *syscall.Credential
	server *exec.Cmd
}

func newPostgres(t *testing.T) *postgres {
	t.Helper()
	// Debian keeps the server's programs off the PATH.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		t.Skip("PostgreSQL is not installed")
	}
	dir, err := os.MkdirTemp("/tmp", "hlb-postgres-")
	if err != nil {
		t.Fatal(err)
	}
	db := &postgres{t: t, bin: filepath.Dir(found[0]), dir: dir}
	t.Cleanup(func() {
		db.stop()
		os.RemoveAll(dir)
	})
	if os.Geteuid() == 0 {
		db.giveToNobody()
	}
	if output, err := db.command("initdb", "--no-sync", "--auth=trust", "--username=hlb", "--no-locale").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	return db
}

func (db *postgres) giveToNobody() {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		db.t.Fatal(err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr, os.Chown(db.dir, uid, gid)); err != nil {
		db.t.Fatal(err)
	}
	db.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func (db *postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(db.bin, program), append([]string{"-D", db.dir}, args...)...)
	cmd.Dir, cmd.Env = db.dir, []string{"LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: db.owner}
	return cmd
}

func (db *postgres) start() {
	db.server = db.command("postgres", "-k", db.dir, "-c", "listen_addresses=", "-c", "fsync=off")
	if err := db.server.Start(); err != nil {
		db.t.Fatal(err)
	}
}

func (db *postgres) stop() {
	if db.server != nil && db.server.Process != nil {
		if err := errors.Join(db.server.Process.Signal(os.Interrupt), db.server.Wait()); err != nil {
			db.t.Errorf("stop PostgreSQL: %v", err)
		}
	}
	db.server = nil
}

// startNodeApp returns the address of a Node.js instance that depends on db.
func startNodeApp(t *testing.T, db *postgres) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "node", "testdata/postgres-app.js")
	cmd.Env = append(os.Environ(), "DATABASE_SOCKET="+filepath.Join(db.dir, ".s.PGSQL.5432"))
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	port, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("the instance did not start: %v", err)
	}
	return "127.0.0.1:" + strings.TrimSpace(port)
}

const postgresConfig = `pool "api" {
  node "a" { address = %q }
  node "b" { address = %q }
  readiness {
    path     = "/health/ready"
    interval = "200ms"
    timeout  = "10s"
  }
  liveness {
    path     = "/health/live"
    interval = "200ms"
    timeout  = "10s"
  }
  hold          = "200ms"
  startup_grace = "0s"
}
` + Site

func TestDatabaseOutageGivesTheControlled503AndNoRestart(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("Node.js is not installed")
	}
	db := newPostgres(t)
	db.start()
	p := Start(t, fmt.Sprintf(postgresConfig, startNodeApp(t, db), startNodeApp(t, db)))
	revive := startJob(t, p, "revive", "api", "--exec", "echo {name} >> restarted")
	revive.await("watching")
	expectService := func() {
		t.Helper()
		p.AwaitState("api/a", api.Ready)
		p.AwaitState("api/b", api.Ready)
		if status, body := p.Get("/"); status != http.StatusOK || body != "42" {
			t.Fatalf("with the database up: %d %s", status, body)
		}
	}
	expectService()

	db.stop()
	// Long enough for several liveness verdicts, and for revive to act on one.
	p.Await("the outage has lasted", func(s *api.Status) bool {
		return !slices.ContainsFunc(s.Pools[0].Nodes, func(n api.Node) bool { return !strings.HasSuffix(n.RecentProbes, "ffffffffff") })
	})
	resp, err := http.Get(p.URL)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	if h := resp.Header; resp.StatusCode != http.StatusServiceUnavailable ||
		h.Get("Retry-After") == "" || h.Get("Cache-Control") != "no-store" || h.Get("Proxy-Status") == "" {
		t.Errorf("with the database down: %s %v", resp.Status, h)
	}
	expectCommand(t, p, []string{"why", "a"}, 0, "unready", "failing database", "liveness alive")

	db.start()
	expectService()
	if restarted := contents(p.Path("restarted")); restarted != "" {
		t.Errorf("revive restarted %q", restarted)
	}
}
