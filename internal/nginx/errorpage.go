package nginx

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// errorPage is an error_page directive.
type errorPage struct {
	statuses []string
	// override is "=" or "=STATUS" if the answer's status is replaced.
	override, target string
}

func parseErrorPage(d *directive) errorPage {
	page := errorPage{target: d.args[len(d.args)-1]}
	for _, arg := range d.args[:len(d.args)-1] {
		// nginx uses the codes from 494 to 499 for faults of the connection itself.
		if status, ok := statusIn(arg, 400, 599); ok && (status < 494 || status > 499) {
			page.statuses = append(page.statuses, strconv.Itoa(status))
		} else if strings.HasPrefix(arg, "=") {
			page.override = arg
		}
	}
	return page
}

// handsOn reports whether the page is really another handler for missing files.
func (p errorPage) handsOn() bool {
	return p.override == "=" && slices.Equal(p.statuses, []string{"404"}) && !absoluteTarget.MatchString(p.target)
}

func (b *routeBuilder) convertErrorPages(intercept bool) {
	var blocks body
	for _, d := range b.scope.peek("error_page") {
		page := parseErrorPage(d)
		file := b.site.pageFile(page.target)
		status, replaced := statusIn(strings.TrimPrefix(page.override, "="), 200, 599)
		switch {
		case len(page.statuses) == 0:
			d.judge(Differs, "hlb has pages for the statuses from 400 to 599, but for nginx's own from 494 to 499")
		case page.handsOn() && !intercept:
		case file == "" && page.override == "" && !absoluteTarget.MatchString(page.target):
			d.judge(Differs, "the page is not a file, so hlb's own page is sent with the same status")
		case file == "":
			d.judge(Unsupported, "hlb answers an error with a file, and cannot redirect it or hand it on")
		default:
			d.judge(Converted, "")
			content := append(keyed("statuses", listOf(page.statuses, number)), keyed("file", quote(file))...)
			if page.override == "=" {
				status, replaced = 200, true
			}
			if replaced {
				content.set("status", strconv.Itoa(status))
			}
			if intercept {
				content.set("intercept", "true")
			}
			blocks.add("error_page", content)
		}
	}
	b.options["error_page"] = blocks
}

// pageFile returns the file that nginx would send for a target, or "".
func (s *site) pageFile(target string) string {
	l := s.find(target)
	target, _, _ = strings.Cut(target, "?")
	own := l.scope.own
	if strings.HasPrefix(target, "@") {
		switch {
		case l.kind != namedKind:
			return ""
		case len(own["rewrite"]) == 1:
			target = own["rewrite"][0].arg(1)
		case own["try_files"] != nil:
			target = own["try_files"][0].arg(0)
		}
	}
	if !strings.HasPrefix(target, "/") || strings.Contains(target, "$") || own["proxy_pass"] != nil || own["return"] != nil && l != s.root {
		return ""
	}
	f, ok := s.script.folderOf(l.scope)
	if !ok || f.source == nil || f.below != "" {
		return ""
	}
	s.served[l] = true
	if f.alias {
		target = strings.TrimPrefix(target, l.path)
	}
	return path.Join(f.root, target)
}
