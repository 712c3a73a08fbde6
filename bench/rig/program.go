package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Kind is a make of proxy, and the name of its program.
type Kind string

// The proxies that the rig can run.
const (
	HLB     Kind = "hlb"
	Nginx   Kind = "nginx"
	HAProxy Kind = "haproxy"
	Caddy   Kind = "caddy"
	Traefik Kind = "traefik"
)

var versionArgs = map[Kind]string{Nginx: "-v", HAProxy: "-v", Caddy: "version", Traefik: "version"}

// Program is an installed proxy.
type Program struct {
	Kind Kind
	// Name tells it from other versions, as in "nginx-1.22".
	Name string
	Path string
}

// Selection chooses the programs to run. Commands embed it among their flags.
type Selection struct {
	Binary   string   `name:"hlb" type:"existingfile" placeholder:"FILE" help:"The hlb binary. By default it is built from this checkout."`
	Peers    []string `default:"nginx,haproxy,caddy,traefik" help:"Peers to run where installed: kinds, versions such as nginx-1.22, or none."`
	PeersDir []string `env:"HLB_BENCH_PEERS" sep:":" placeholder:"DIR" help:"Folders to search for peers, besides PATH."`
}

// Programs returns hlb, followed by each version found of each chosen peer.
func (r *Rig) Programs(ctx context.Context, s Selection) ([]Program, error) {
	hlb, err := r.HLB(ctx, s.Binary)
	if err != nil {
		return nil, err
	}
	programs := []Program{hlb}
	// Debian keeps daemons where an ordinary user's PATH does not reach.
	dirs := slices.Concat(filepath.SplitList(os.Getenv("PATH")), []string{"/usr/sbin"}, s.PeersDir)
	for _, peer := range s.Peers {
		if peer == "none" {
			continue
		}
		kind, _, _ := strings.Cut(peer, "-")
		if versionArgs[Kind(kind)] == "" {
			return nil, fmt.Errorf("unknown peer %q: choose from nginx, haproxy, caddy and traefik", peer)
		}
		for _, dir := range dirs {
			p, ok := identify(ctx, Kind(kind), dir)
			known := slices.ContainsFunc(programs, func(q Program) bool { return q.Name == p.Name })
			if ok && !known && (peer == kind || peer == p.Name) {
				programs = append(programs, p)
			}
		}
	}
	return programs, nil
}

var minorVersion = regexp.MustCompile(`\d+\.\d+`)

func identify(ctx context.Context, kind Kind, dir string) (Program, bool) {
	path, err := filepath.Abs(filepath.Join(dir, string(kind)))
	if err != nil {
		return Program{}, false
	}
	said, err := exec.CommandContext(ctx, path, versionArgs[kind]).CombinedOutput()
	return Program{kind, fmt.Sprintf("%s-%s", kind, minorVersion.Find(said)), path}, err == nil
}

// HLB returns the given binary, or one built from this checkout if that is "".
func (r *Rig) HLB(ctx context.Context, binary string) (Program, error) {
	if binary == "" {
		binary = filepath.Join(r.Dir, "hlb")
		build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/hlb/hlb/cmd/hlb")
		if said, err := build.CombinedOutput(); err != nil {
			return Program{}, fmt.Errorf("building hlb: %w\n%s", err, said)
		}
	}
	path, err := filepath.Abs(binary)
	return Program{HLB, "hlb", path}, err
}
