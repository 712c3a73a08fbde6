package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/certs/certtest"
)

// fleet is nodes that can be restarted, without any grace, at the same address.
type fleet struct {
	t     *testing.T
	dir   string
	serve func(net.Listener) (stop func())
	names []string
	stops map[string]func()
}

func newFleet(t *testing.T, serve func(net.Listener) (stop func()), names ...string) *fleet {
	dir, err := os.MkdirTemp("", "hlb") // t.TempDir can be too long for a socket
	must(t, err)
	f := &fleet{t: t, dir: dir, serve: serve, names: names, stops: map[string]func(){}}
	t.Cleanup(func() {
		for _, stop := range f.stops {
			stop()
		}
		os.RemoveAll(dir)
	})
	for _, name := range names {
		f.restart(name)
	}
	return f
}

func (f *fleet) restart(name string) {
	if stop := f.stops[name]; stop != nil {
		stop()
	}
	l, err := net.Listen("unix", filepath.Join(f.dir, name))
	must(f.t, err)
	f.stops[name] = f.serve(l)
}

func (f *fleet) config(leaf certtest.Leaf, probe, settings string) string {
	for _, name := range f.names {
		settings += fmt.Sprintf("\nnode %q { address = %q }", name, "unix:"+filepath.Join(f.dir, name))
	}
	return fmt.Sprintf("pool \"api\" {\n%s\nreadiness {\n%s\ninterval = \"100ms\"\ntimeout = \"10s\"\n}\n}\n", settings, probe) + secureSite(leaf)
}

// roll runs hlb roll, whose command asks for each restart through a file.
func (f *fleet) roll(p *Proxy) {
	result := later(func() Result {
		return p.Run("roll", "api", "--exec", "touch restart-{name}; while [ -e restart-{name} ]; do sleep 0.02; done")
	})
	for _, name := range f.names {
		asked := p.Path("restart-" + name)
		Eventually(f.t, "the roll reaches "+name, func() bool { _, err := os.Stat(asked); return err == nil })
		f.restart(name)
		must(f.t, os.Remove(asked))
	}
	expect(f.t, result(), 0)
}

// page posts until it is told to stop, and then shows all that it has seen.
const page = `<!doctype html><body><script>
(async () => {
  const seen = new Set();
  for (let text = ""; !text.includes("stop"); seen.add(text))
    text = await fetch("/", {method: "POST", body: "sent"}).then(r => r.text(), e => "failed");
  document.body.textContent = "[" + [...seen].join("|") + "]";
})();
</script>`

// site is an application that tells how each POST reached it.
type site struct {
	posts atomic.Int64
	over  atomic.Bool
}

func (s *site) serve(l net.Listener) (stop func()) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			_, _ = io.WriteString(w, page)
			return
		}
		s.posts.Add(1)
		body, _ := io.ReadAll(r.Body)
		time.Sleep(5 * time.Millisecond) // so that a drain finds requests in flight
		if s.over.Load() {
			body = []byte("stop")
		}
		fmt.Fprintf(w, "%s via %s", body, r.Header.Get("Via"))
	})}
	go server.Serve(l) //nolint:errcheck // It ends when it is closed.
	return func() { server.Close() }
}

func startSite(t *testing.T, program string) (*site, *fleet, *Proxy, *certtest.CA, certtest.Leaf) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not installed")
	}
	s, ca := new(site), certtest.NewCA(t.TempDir())
	nodes, leaf := newFleet(t, s.serve, "a", "b"), ca.Issue()
	return s, nodes, Start(t, nodes.config(leaf, `path = "/"`, "")), ca, leaf
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	var complaints bytes.Buffer
	command.Stderr, command.WaitDelay = &complaints, time.Second
	text, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &complaints)
	}
	return string(text), err
}

func TestCommandLineClientsSpeakHTTP2AcrossARoll(t *testing.T) {
	t.Parallel()
	for program, args := range map[string]string{
		"curl":   "-q -sS --noproxy * --http2 --cacert CA --parallel --data-binary @BODY URL URL URL",
		"nghttp": "--no-verify-peer --multiply 3 --padding 20 --data BODY URL",
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			_, nodes, p, ca, _ := startSite(t, program)
			must(t, os.WriteFile(p.Path("body"), []byte("sent"), 0o600))
			fill := strings.NewReplacer("CA", ca.File, "BODY", p.Path("body"), "URL", "https://"+p.Status().Address(api.ListenHTTPS))
			during(t, map[string]func() error{program: func() error {
				text, err := output(t.Context(), program, strings.Fields(fill.Replace(args))...)
				if err == nil && text != strings.Repeat("sent via 2 hlb", 3) {
					return fmt.Errorf("got %q", text)
				}
				return err
			}}, func() { nodes.roll(p) })
		})
	}
}

func TestChromiumSpeaksHTTP2AndHTTP3AcrossARoll(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2", "3"} {
		t.Run("HTTP"+version, func(t *testing.T) {
			s, nodes, p, _, leaf := startSite(t, "chromium")
			address, key := p.Status().Address(api.ListenHTTPS), sha256.Sum256(leaf.Leaf.RawSubjectPublicKeyInfo)
			args := []string{
				"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update",
				"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
				"--user-data-dir=" + p.Path("chromium"), "--virtual-time-budget=3600000", "--dump-dom",
				"--ignore-certificate-errors-spki-list=" + base64.StdEncoding.EncodeToString(key[:]),
				map[string]string{"2": "--disable-quic", "3": "--origin-to-force-quic-on=" + address}[version],
			}
			if os.Geteuid() == 0 {
				args = append(args, "--no-sandbox")
			}
			shown := later(func() string {
				text, err := output(t.Context(), "chromium", append(args, "https://"+address)...)
				return fmt.Sprint(text, err)
			})
			Eventually(t, "the page is posting", func() bool { return s.posts.Load() > 1 })
			nodes.roll(p)
			s.over.Store(true)
			if got, want := shown(), fmt.Sprintf("[sent via %[1]s hlb|stop via %[1]s hlb]", version); !strings.Contains(got, want) {
				t.Errorf("the page shows %s\nwant %s", got, want)
			}
		})
	}
}

func secureSite(leaf certtest.Leaf) string {
	const listen = "listen {\nhttps = [\"127.0.0.1:0\"]\nhttp3 = true\n}\n"
	return listen + strings.Replace(Site, "{", fmt.Sprintf("{\ntls {\ncert = %q\nkey = %q\n}", leaf.CertFile, leaf.KeyFile), 1)
}
