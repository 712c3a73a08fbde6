package nginx

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hlb/hlb/internal/static"
)

// installPrefix is where Debian's nginx starts a relative root.
const installPrefix = "/usr/share/nginx"

// folder is where a location's files are.
type folder struct {
	source *directive
	// root is fixed, and below is a template for the rest of the way.
	root, below string
	alias       bool
}

// folderOf returns a folder with no source if the location has neither root nor alias.
func (v variables) folderOf(s *scope) (f folder, ok bool) {
	holder := s.nearest("root", "alias")
	if f.source = holder.local("alias"); f.source == nil {
		f.source = holder.local("root")
	}
	if f.source == nil {
		return f, true
	}
	f.alias = f.source.name == "alias"
	if f.root, ok = v.template(f.source, f.source.arg(0)); !ok {
		return f, false
	}
	if at := requestValue.FindStringIndex(f.root); at != nil {
		cut := strings.LastIndexByte(f.root[:at[0]], '/')
		if cut <= 0 {
			f.source.judge(Unsupported, "the request chooses the whole folder; start it with a fixed one")
			return f, false
		}
		f.root, f.below = f.root[:cut], f.root[cut:]
	}
	if !strings.HasPrefix(f.root, "/") && !strings.HasPrefix(f.root, placeholderMark) {
		f.root = path.Join(installPrefix, f.root)
		f.source.judge(Differs, "a relative folder was taken to start at "+installPrefix)
	}
	return f, true
}

// convertFiles writes the files block of a route. beforePool is set if a pool
// gets what no file answers.
func (b *routeBuilder) convertFiles(sc *script, beforePool bool) {
	f, ok := b.folderOf(b.scope)
	tries := b.scope.local("try_files")
	if !ok {
		b.notConverted()
		return
	}
	if f.source == nil && tries == nil {
		if len(b.action) == 0 {
			b.location.source.judge(Differs, "it has no root and no proxy_pass, so it answers 404")
		}
		if !beforePool {
			b.action.set("respond", "404")
		}
		return
	}
	if f.source == nil {
		f.root = installPrefix + "/html"
		tries.judge(Differs, "there is no root, so it was taken to be "+f.root)
	}
	candidates := []string{"{path}", "{path}/"}
	if beforePool {
		candidates = candidates[:1]
	}
	var rest body
	if tries != nil {
		if candidates, rest, ok = b.convertTries(tries, f); !ok {
			b.notConverted()
			return
		}
	} else if !beforePool {
		rest = b.missingFile(sc)
	}
	candidates = b.placeCandidates(&f, candidates)
	content := keyed("root", quote(path.Clean(f.root)))
	if !slices.Equal(candidates, []string{"{path}", "{path}/"}) {
		content.set("try", quoteAll(candidates))
	}
	b.action.addShort("files", "root", slices.Concat(content, rest, b.fileSettings(candidates)))
}

// placeCandidates turns paths of requests into paths below the folder's root.
func (b *routeBuilder) placeCandidates(f *folder, candidates []string) []string {
	owner := b.location
	for f.alias && owner.parent != nil && owner.scope.own["alias"] == nil {
		owner = owner.parent
	}
	stand := f.below + "{path}"
	switch {
	case !f.alias:
	case owner.kind == regexKind && f.below != "":
		stand = f.below
	case owner.kind != prefixKind && !strings.HasSuffix(f.root, "/"), owner.kind == prefixKind && path.Ext(owner.path) != "" && path.Ext(owner.path) == path.Ext(f.root):
		// The alias names one file.
		f.root, stand = path.Dir(f.root), "/"+path.Base(f.root)
	case owner.kind != prefixKind:
		stand = ""
	case owner == b.location && f.below == "" && len(b.action) == 0 && b.scope.own["try_files"] == nil:
		if owner.path != "/" {
			b.action.set("strip_prefix", "true")
		}
	case owner == b.location:
		stand = f.below + "/{rest}"
	default:
		stand = f.below + "/" + b.lookup("below", "{path}", []pair{{"~^" + regexp.QuoteMeta(owner.path) + "(.*)", `"{1}"`}}, "")
	}
	placed := make([]string, len(candidates))
	for i, candidate := range candidates {
		if before, after, found := strings.Cut(candidate, "{path}"); found && before == "" {
			placed[i] = stand + after
		} else {
			placed[i] = f.below + candidate
		}
	}
	return slices.DeleteFunc(placed, func(candidate string) bool { return candidate == "" })
}

// convertTries returns the paths to look for, and the keys for when none exists.
func (b *routeBuilder) convertTries(d *directive, f folder) (candidates []string, rest body, ok bool) {
	for _, arg := range d.args {
		candidate, ok := b.template(d, arg)
		if !ok {
			return nil, nil, false
		}
		candidates = append(candidates, strings.ReplaceAll(candidate, "/{path}", "{path}"))
	}
	final := candidates[len(candidates)-1]
	candidates = candidates[:len(candidates)-1]
	switch status, isStatus := statusIn(strings.TrimPrefix(final, "="), 200, 599); {
	case isStatus && status == 404:
		return candidates, b.missingFile(&script{}), true
	case isStatus:
		b.action.set("respond", strconv.Itoa(status))
		return candidates, nil, true
	case strings.HasPrefix(final, "@"):
		return candidates, b.goTo(d, final), true
	}
	file, _, _ := strings.Cut(final, "?")
	if found := b.site.find(file); constant(file) && !f.alias && f.below == "" && found.scope == b.scope && len(b.action) == 0 {
		return candidates, keyed("fallback", quote(file)), true
	}
	return candidates, b.goTo(d, withoutQuery(final)), true
}

// goTo returns the key that hands a request on, as d does.
func (b *routeBuilder) goTo(d *directive, target string) body {
	file, _, _ := strings.Cut(target, "?")
	found := b.site.find(file)
	switch {
	case !strings.HasPrefix(target, "@"):
		if found.scope.own["internal"] != nil {
			d.judge(Unsupported, "it leads to an internal location; make that one a named location")
		}
	case b.site.root.exacts[target] == nil:
		d.judge(Unsupported, "there is no location "+target)
		return nil
	default:
		b.site.wanted = append(b.site.wanted, target)
		b.fallback = target
	}
	return keyed("else", quote(asTarget(target, true)))
}

// missingFile converts the ways other than try_files to hand on a request for
// which there is no file.
func (b *routeBuilder) missingFile(sc *script) body {
	if sc.missing != nil {
		inner := runScript(b.scope.enter(sc.missing.block), b.variables, false)
		if len(inner.rewrites) == 1 && inner.rewrites[0].status == 0 && !b.usesGroups(inner.rewrites[0].to) && inner.rewrites[0].from.MatchString(b.location.path+"x") {
			return b.goTo(sc.missing, inner.rewrites[0].to)
		}
		sc.missing.judgeAll(Unsupported, "this rewrite of missing files is not converted; write it with try_files")
	}
	for _, d := range b.scope.peek("error_page") {
		if page := parseErrorPage(d); page.handsOn() {
			if target, ok := b.template(d, page.target); ok {
				d.judge(Converted, "")
				return b.goTo(d, target)
			}
		}
	}
	return nil
}

func (b *routeBuilder) fileSettings(candidates []string) (settings body) {
	if slices.ContainsFunc(candidates, func(c string) bool { return strings.HasSuffix(c, "/") }) {
		var index []string
		for _, d := range b.scope.all("index") {
			for _, name := range d.args {
				if name = strings.TrimPrefix(name, "/"); name == "" || strings.ContainsAny(name, "/$") || name[0] == '.' {
					d.judge(Unsupported, "an index is the plain name of a file")
				} else {
					index = append(index, name)
				}
			}
		}
		if index != nil && !slices.Equal(index, []string{"index.html"}) {
			settings.set("index", quoteAll(index))
		}
		if b.scope.on("autoindex", false) {
			settings.set("listing", "true")
		}
	}
	if b.scope.on("gzip_static", false) {
		settings.set("precompressed", "true")
	}
	if types := b.contentTypes(); len(types) > 0 {
		settings.set("types", mapOf(types))
	}
	if d := b.scope.one("default_type"); d != nil && d.arg(0) != "application/octet-stream" {
		settings.set("default_type", quote(d.arg(0)))
	}
	return settings
}

// contentTypes returns those of the types blocks that hlb does not already know.
func (b *routeBuilder) contentTypes() (types []pair) {
	byExtension := map[string]string{}
	for _, block := range b.scope.peek("types") {
		block.judgeAll(Converted, "")
		if len(block.block) == 0 {
			block.judge(Differs, "hlb still knows the common types; set Content-Type in response_headers to force one")
		}
		for _, d := range block.block {
			for _, extension := range d.args {
				if d.name != "include" && static.TypeOf("."+extension, "") != d.name {
					byExtension[extension] = d.name
				}
			}
		}
	}
	for _, extension := range slices.Sorted(maps.Keys(byExtension)) {
		types = append(types, pair{extension, quote(byExtension[extension])})
	}
	return types
}
