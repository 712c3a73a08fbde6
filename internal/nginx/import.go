// Package nginx converts nginx's configuration into hlb's.
//
// Every directive gets a verdict, so nothing is dropped in silence. What is not
// understood counts as unsupported, and where it may have controlled access,
// the routes that it covered deny all.
package nginx

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/hlb/hlb/internal/config"
)

// maxWork bounds an import, in steps that cost about as much as a byte of
// output. Inheritance lets a small file stand for a very large one.
const maxWork = 8_000_000

var errTooLarge = errors.New("the configuration is too large to import at once; import its sites one by one")

// Import converts a whole nginx.conf, a file of server blocks, or the inside of
// one. The error is for a file that cannot be read, or that nginx would refuse.
func Import(path string) (*Result, error) {
	r := newReader(path)
	text, err := r.text(path)
	if err != nil {
		return nil, err
	}
	return convert(r, filepath.Clean(path), text)
}

// converter is the state of one import.
type converter struct {
	files *reader
	work  int

	// What the http block defines, by name.
	upstreams, maps, zones, logFormats map[string]*directive

	ports      map[string]*port
	portOrder  []string
	http3, h2c bool
	trust      trust

	pools, lookups             body
	poolNames, lookupNames     namer
	poolByKey, lookupByContent map[string]string
	mapResults                 map[string]translation
	mapDepth                   int
}

// exhausted tells the loops that multiply work to stop. The import then fails.
func (c *converter) exhausted() bool { return c.work > maxWork }

func convert(r *reader, path, text string) (*Result, error) {
	directives, err := parse(path, text)
	if err == nil {
		directives, err = r.expand(directives, []string{path}, 0)
	}
	if err != nil {
		return nil, err
	}
	markPlaceholders(directives)
	http, err := httpBlock(path, directives)
	if err != nil {
		return nil, err
	}
	c := &converter{
		files: r, upstreams: map[string]*directive{}, maps: map[string]*directive{}, zones: map[string]*directive{},
		logFormats: map[string]*directive{}, ports: map[string]*port{}, poolNames: namer{}, lookupNames: namer{},
		poolByKey: map[string]string{}, lookupByContent: map[string]string{}, mapResults: map[string]translation{},
	}
	output, err := c.convertHTTP(http, directives)
	result := &Result{}
	if err == nil {
		result.HCL, err = format("# Imported from " + printable(filepath.Base(path)) + ".\n\n" + output)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	settle(directives)
	walk(directives, func(d *directive) { result.Findings = append(result.Findings, findingOf(d)) })
	result.Findings = append(result.Findings, vet(result)...)
	return result, nil
}

// format refuses what hlb would not read as one file. Indenting is costly, and
// only adds to the size.
func format(output string) ([]byte, error) {
	text := []byte(output)
	if len(text) <= config.MaxFileSize {
		text = hclwrite.Format(text)
	}
	if len(text) > config.MaxFileSize {
		return nil, errTooLarge
	}
	return text, nil
}

// httpBlock checks the directives, and returns those that stand for the http block.
func httpBlock(path string, directives []*directive) (*scope, error) {
	top := (*scope)(nil).enter(directives)
	switch {
	case top.own["http"] != nil:
		if len(top.own["http"]) > 1 {
			return nil, top.own["http"][1].errorf("there is already an http block")
		}
		err := survey(directives, "main")
		return (*scope)(nil).enter(top.one("http").block), err
	case top.own["server"] == nil && top.own["location"] != nil:
		directives = []*directive{{name: "server", block: directives, file: path, line: 1}}
	}
	err := survey(directives, "http")
	return (*scope)(nil).enter(directives), err
}

func (c *converter) convertHTTP(http *scope, all []*directive) (string, error) {
	c.readDefinitions(http)
	c.trust.read(all)
	var servers []*server
	for _, d := range http.own["server"] {
		servers = append(servers, c.readServer(d, http))
	}
	var sites body
	for _, s := range servers {
		if !c.exhausted() && c.onlyRedirects(s) {
			s.source.judgeAll(Unnecessary, "hlb redirects the names of its TLS sites from HTTP, and answers ACME's challenges")
		}
	}
	for _, s := range servers {
		if s.source.verdict != Unnecessary && !c.exhausted() {
			sites = append(sites, c.convertServer(s)...)
		}
	}
	if c.exhausted() {
		return "", errTooLarge
	}
	if len(sites) == 0 {
		return "", noSites(all)
	}
	top := slices.Concat(c.listenBlock(), c.trust.block(), sharedLog(sites), c.pools, c.usedLookups(sites.String()), sites)
	written := make([]string, len(top))
	for i, it := range top {
		written[i] = it.String() + "\n"
	}
	return strings.Join(written, "\n"), nil
}

func noSites(directives []*directive) error {
	text := "there is no server block to import"
	walk(directives, func(d *directive) {
		if d.verdict > Converted && d.reason != "" && len(text) < 1000 {
			f := findingOf(d)
			text += fmt.Sprintf("\n  %s:%d: %s\n      %s", f.File, f.Line, f.Text, printable(d.reason))
		}
	})
	return errors.New(text)
}

func (c *converter) readDefinitions(http *scope) {
	for _, d := range http.directives {
		switch d.name {
		case "upstream":
			c.upstreams[strings.ToLower(d.arg(0))] = d
		case "map", "geo":
			c.maps[strings.ToLower(strings.TrimPrefix(d.args[len(d.args)-1], "$"))] = d
		case "limit_req_zone", "limit_conn_zone":
			name, _, _ := strings.Cut(parameter(d, "zone"), ":")
			c.zones[d.name+" "+name] = d
		case "log_format":
			c.logFormats[d.arg(0)] = d
		}
	}
}

func (c *converter) listenBlock() body {
	addresses := map[bool][]string{}
	for _, number := range c.portOrder {
		p := c.ports[number]
		for _, host := range p.hosts {
			addresses[p.secure] = append(addresses[p.secure], net.JoinHostPort(host, number))
		}
	}
	var content body
	if addresses[false] != nil {
		content.set("http", quoteAll(addresses[false]))
	}
	if addresses[true] != nil {
		content.set("https", quoteAll(addresses[true]))
	}
	if c.http3 {
		content.set("http3", "true")
	}
	if c.h2c {
		content.set("h2c", "true")
	}
	return blockOf("listen", content)
}

// sharedLog moves the first access log to the top level, if every site says
// what its own is.
func sharedLog(sites body) (shared body) {
	for _, site := range sites {
		i := slices.IndexFunc(site.body, func(it item) bool { return it.key == "log" })
		if i < 0 {
			return nil
		}
		if shared == nil && site.body[i].body != nil {
			shared = body{site.body[i]}
		}
	}
	for i := range sites {
		sites[i].body = slices.DeleteFunc(sites[i].body, func(it item) bool { return it.key == "log" && body{it}.String() == shared.String() })
	}
	return shared
}

// neededFile returns the path of a file that hlb must be able to read at its
// start, and says so if it is not there.
func (c *converter) neededFile(d *directive) string {
	path := d.arg(0)
	switch {
	case strings.Contains(path, "$"):
		d.judge(Unsupported, "the file cannot depend on the request")
	case hasPlaceholder(path):
	default:
		if !filepath.IsAbs(path) {
			path, _ = filepath.Abs(c.files.locate(path))
		}
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			d.judge(Differs, "the file is missing here; hlb check fails until "+path+" is in place")
		} else if err != nil {
			d.judge(Differs, "the file cannot be reached; the user that runs hlb must be able to read it")
		}
	}
	return quote(path)
}

// settle judges the directives that no route made use of.
func settle(directives []*directive) {
	for _, d := range directives {
		if d.verdict == unjudged && d.block != nil {
			d.judgeAll(Unnecessary, "nothing uses it")
		}
		d.judge(Unnecessary, noEffect)
		settle(d.block)
	}
}

// vet turns whatever hlb itself would refuse in the output into findings.
func vet(r *Result) (findings []Finding) {
	problems, _ := errors.AsType[config.Problems](config.Vet("output", r.HCL))
	for _, p := range problems {
		findings = append(findings, Finding{
			File: p.File, Line: p.Line, Text: strings.TrimSpace(p.Source), Verdict: Unsupported,
			Reason: "hlb would refuse this: " + strings.TrimSuffix(p.Message+"; "+p.Mend, "; "),
		})
	}
	return findings
}
