// Package config reads hlb's configuration into the settings of the packages
// that act on it, with every default filled in.
//
// It finds all the mistakes in one pass. It reads the files that the
// configuration names, but binds nothing and contacts nothing.
package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"go.uber.org/zap/zapcore"

	"github.com/hlb/hlb/internal/accesslog"
	"github.com/hlb/hlb/internal/admin"
	"github.com/hlb/hlb/internal/alert"
	"github.com/hlb/hlb/internal/certs"
	"github.com/hlb/hlb/internal/monitor"
	"github.com/hlb/hlb/internal/template"
	"github.com/hlb/hlb/pool"
	"github.com/hlb/hlb/proxy"
)

// Config is a configuration without mistakes. Its paths are absolute.
type Config struct {
	// Path is the main file, or empty if the configuration came from flags.
	Path string
	// StateDir is empty for the default.
	StateDir string
	Listen   Listen
	Admin    Admin
	// LogLevel is for hlb's own log.
	LogLevel zapcore.Level
	// AccessLogs holds each site's log by the site's ID, and under "" that of
	// the requests that reach no site.
	AccessLogs map[string]accesslog.Settings
	Pools      []pool.Settings
	Proxy      proxy.Settings
	Certs      certs.Settings
	Alerts     alert.Settings
	Monitors   []monitor.Settings
	// Warnings are about what is allowed but probably not meant, a line each.
	Warnings []string
}

// Listen lists the addresses to bind for clients.
type Listen struct{ HTTP, HTTPS []string }

// Admin says where the admin API is served.
type Admin struct {
	// Socket is empty for the default.
	Socket string
	admin.TCPSettings
}

// Load reads the configuration in a file. Its mistakes are returned as Problems.
func Load(path string) (*Config, error) {
	text, err := readAll(os.Open, path)
	if err != nil {
		return nil, Problems{{Message: unreadable(path, err).message}}
	}
	c, err := newLoader().load(filepath.Clean(path), text)
	if err != nil {
		return nil, err
	}
	if c.Path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	return c, nil
}

// Vet checks a configuration that is meant for another machine: the files and
// environment variables that it names are taken on trust.
func Vet(name string, text []byte) error {
	l := newLoader()
	l.isolated = true
	_, err := l.load(name, text)
	return err
}

// loader is the state of one reading.
type loader struct {
	config Config
	// isolated keeps it from looking at anything but the text it was given.
	isolated bool

	files map[string]*sourceFile
	// size and includes count towards the limits.
	size, includes int
	// incomplete is set once a file could not be read. Whatever seems to be
	// missing may then be in that file.
	incomplete bool
	// overwritten holds the values that screen has reported and replaced.
	overwritten map[position]bool
	// secrets holds the results of env() and file().
	secrets map[string]bool

	problems, warnings []placed
	// failures counts the values that were unusable, reported or not.
	failures int
	reported map[string]bool

	pools     names
	usedPools map[string]bool
	// hosts holds each site name with the listeners on which it is taken.
	hosts names
	zones map[string]zone
	// certificates and userFiles spare loading a file again for each use.
	certificates map[certs.Pair]*tls.Certificate
	userFiles    map[string]bool
	// listed is set if a listen block says what to bind, and listenUnknown if
	// that could not be made out.
	listed, listenUnknown bool
	// secureByPort records the implied listeners, where none are listed.
	secureByPort map[uint16]bool
	// lookups are those that all sites share, and scope is what a template can
	// refer to in the block being decoded.
	lookups []proxy.Lookup
	scope   template.Scope
}

type position struct {
	file   string
	offset int
}

func newLoader() *loader {
	return &loader{
		files: map[string]*sourceFile{}, overwritten: map[position]bool{}, secrets: map[string]bool{}, reported: map[string]bool{},
		pools: names{}, usedPools: map[string]bool{}, hosts: names{}, zones: map[string]zone{}, secureByPort: map[uint16]bool{},
		certificates: map[certs.Pair]*tls.Certificate{}, userFiles: map[string]bool{},
	}
}

func (l *loader) load(name string, text []byte) (*Config, error) {
	if l.size = len(text); l.size > MaxFileSize {
		return nil, Problems{{Message: fmt.Sprintf("%s is larger than %d MiB", name, MaxFileSize>>20), Mend: "split it, and use include"}}
	}
	if file := l.parse(name, text); file.body != nil {
		root := &block{loader: l, attributes: map[string]*hclsyntax.Attribute{}}
		root.at = hcl.Range{Filename: name, Start: hcl.InitialPos, End: hcl.InitialPos}
		root.merge(file.body, []string{name})
		decodeRoot(root)
		root.finish()
	}
	if len(l.problems) > 0 {
		return nil, l.describe(l.problems)
	}
	for _, warning := range l.describe(l.warnings) {
		l.config.Warnings = append(l.config.Warnings, warning.Summary())
	}
	return &l.config, nil
}

// foreign adopts the error of another package, which may quote any value.
func (l *loader) foreign(err error) error {
	text := err.Error()
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, secret := range slices.SortedFunc(maps.Keys(l.secrets), longestFirst) {
		quoted := strconv.Quote(secret)
		for _, form := range []string{secret, quoted[1 : len(quoted)-1], strings.ToLower(secret)} {
			text = strings.ReplaceAll(text, form, "***")
		}
	}
	message, mend, _ := strings.Cut(text, "; ")
	return mistake{message, mend}
}

// validate reports at b what another package finds wrong with its settings.
// Settings that are known to be faulty are spared, since the fault would only
// be reported again in other words.
func (b *block) validate(check func() error) {
	if b.unsettled() {
		return
	}
	if err := check(); err != nil {
		b.report(b.at, b.foreign(err))
	}
}
