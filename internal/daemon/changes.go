package daemon

import (
	"fmt"

	"github.com/hlb/hlb/internal/config"
)

const maxChanges = 50

// item is something of a config that has a name.
type item struct{ name, detail string }

// changes says which listeners, sites, pools, nodes and monitors a reload added,
// changed or removed.
func changes(old, next *config.Config) []string {
	phrases := []string{}
	before := items(old)
	left := make(map[string]string, len(before))
	for _, it := range before {
		left[it.name] = it.detail
	}
	for _, it := range items(next) {
		switch detail, found := left[it.name]; {
		case !found:
			phrases = append(phrases, "added "+it.name)
		case detail != it.detail:
			phrases = append(phrases, "changed "+it.name+" to "+it.detail)
		}
		delete(left, it.name)
	}
	for _, it := range before {
		if _, found := left[it.name]; found {
			phrases = append(phrases, "removed "+it.name)
		}
	}
	if more := len(phrases) - maxChanges; more > 1 {
		phrases = append(phrases[:maxChanges], fmt.Sprintf("and %d more", more))
	}
	return phrases
}

func items(cfg *config.Config) []item {
	var all []item
	seen := map[string]bool{} // sites may share a name, on different ports
	add := func(name, detail string) {
		if !seen[name] {
			seen[name], all = true, append(all, item{name, detail})
		}
	}
	for _, spec := range socketSpecs(cfg) {
		add(fmt.Sprintf("%s listener %s", spec.Kind, spec.Address), "")
	}
	for _, site := range cfg.Proxy.Sites {
		for _, name := range site.Names {
			add("site "+name, "")
		}
	}
	for _, p := range cfg.Pools {
		add("pool "+p.Name, "")
		for _, n := range p.Nodes {
			detail := n.Address
			if n.Weight > 1 {
				detail += fmt.Sprintf(" with weight %d", n.Weight)
			}
			if n.Backup {
				detail += " as a backup"
			}
			add("node "+nodeKey(p.Name, n.Name), detail)
		}
	}
	for _, m := range cfg.Monitors {
		add("monitor "+m.Name, "")
	}
	return all
}

func nodeKey(pool, node string) string { return pool + "/" + node }
