package speed

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/hlb/hlb/bench/load"
	"github.com/hlb/hlb/bench/rig"
	"github.com/hlb/hlb/internal/certs/certtest"
)

// setup is what a row asks of a proxy. Each file in configs says the same in
// one proxy's language. The zero value forwards cleartext HTTP/1.1 to three
// nodes on one core, and writes an access log.
type setup struct {
	NoLog, TLS, HTTP3       bool
	GRPC, WebSocket, Unix   bool
	Static, Gzip, RateLimit bool
	// Bulk and LongHeads let a peer have larger buffers where they pay,
	// without their counting against its memory in other rows.
	Bulk, LongHeads bool
	TwoCores        bool
	Nodes, Routes   int
	// Connections is how many the clients hold open.
	Connections int
	// Generation, unless zero, is sent in every answer as X-Generation.
	Generation int
}

const (
	defaultNodes       = 3
	defaultConnections = 128
)

// supports reports whether the proxy, as its packagers build it, can do this.
func (s setup) supports(kind rig.Kind) bool {
	switch kind {
	case rig.Nginx:
		return !s.HTTP3
	case rig.HAProxy:
		return !s.HTTP3 && !s.Static
	case rig.Caddy:
		return !s.RateLimit
	case rig.Traefik:
		return !s.Static && !s.Unix
	default:
		return true
	}
}

func (s setup) connections() int { return cmp.Or(s.Connections, defaultConnections) }

//go:embed configs
var configFiles embed.FS

var configs = template.Must(template.ParseFS(configFiles, "configs/*.tmpl"))

// facts is what the templates are given.
type facts struct {
	setup
	Addr, Dir string
	Backends  []string
	Cert      certtest.Leaf
	Cores     int
}

func (f facts) Port() string         { return f.Addr[strings.LastIndexByte(f.Addr, ':')+1:] }
func (f facts) Root() bool           { return os.Geteuid() == 0 }
func (f facts) MaxClients() int      { return f.connections() + 128 }
func (f facts) MaxIdleBackends() int { return 256 + 2*len(f.Backends) }

// MaxDescriptors has room to spare, since nginx starts closing idle
// connections when fifteen sixteenths are in use.
func (f facts) MaxDescriptors() int {
	return 2*f.MaxClients() + f.MaxIdleBackends() + f.connections()/4
}

func (f facts) config(kind rig.Kind) (rig.Config, error) {
	var text strings.Builder
	err := configs.ExecuteTemplate(&text, string(kind)+".tmpl", f)
	config := rig.Config{Text: text.String()}
	if kind == rig.Traefik {
		config.Args = []string{"--serversTransport.maxIdleConnsPerHost=256"}
		if !f.NoLog {
			config.Args = append(config.Args, "--accessLog.filePath=access.log", "--accessLog.bufferingSize=100")
		}
		if f.HTTP3 {
			config.Args = append(config.Args, "--entryPoints.main.http3=true")
		}
	}
	return config, err
}

// staticFile is the size of a small stylesheet or icon.
var staticFile = load.Listing[:4<<10]

// writeFiles writes the files that the configurations name.
func (f facts) writeFiles() error {
	cert, certErr := os.ReadFile(f.Cert.CertFile)
	key, keyErr := os.ReadFile(f.Cert.KeyFile)
	var routes []byte
	for i := range f.Routes {
		routes = fmt.Appendf(routes, "/service-%d/ api\n", i)
	}
	write := func(name string, content []byte) error {
		return os.WriteFile(filepath.Join(f.Dir, name), content, 0o600)
	}
	return errors.Join(certErr, keyErr,
		write("bundle.pem", slices.Concat(cert, key)),
		write("routes.map", routes),
		os.Mkdir(filepath.Join(f.Dir, "www"), 0o700),
		write("www/data.json", staticFile),
	)
}
