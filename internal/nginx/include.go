package nginx

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Limits on what one import may read.
const (
	// MaxSize bounds all files together, counting each as often as it is included.
	MaxSize = 8 << 20
	// MaxIncludes bounds how many times files are included.
	MaxIncludes = 20_000
	// MaxDirectives bounds the directives and the rows of maps, counted in the same way as the size.
	MaxDirectives = 200_000
	// MaxDepth bounds the nesting of blocks and includes together.
	MaxDepth = 32
)

const systemPrefix = "/etc/nginx"

// reader reads a file with all that it includes.
type reader struct {
	// prefixes are the folders at which a relative path may start. nginx has
	// one, that of its main file, which a fragment does not name.
	prefixes                   []string
	size, includes, directives int
}

func newReader(path string) *reader {
	dir := filepath.Dir(path)
	r := &reader{prefixes: []string{dir}}
	if absolute, err := filepath.Abs(dir); err == nil {
		if name := filepath.Base(absolute); strings.HasPrefix(name, "sites-") || strings.HasSuffix(name, ".d") {
			r.prefixes = []string{filepath.Join(dir, ".."), dir}
		}
	}
	return r
}

// locate returns where a path in the configuration leads. A copy of /etc/nginx
// in another folder is taken to mean its own files.
func (r *reader) locate(path string) string {
	relative, inSystem := strings.CutPrefix(path, systemPrefix+"/")
	if inSystem || !filepath.IsAbs(path) {
		for _, prefix := range r.prefixes {
			if found, _ := filepath.Glob(filepath.Join(prefix, relative)); len(found) > 0 {
				return filepath.Join(prefix, relative)
			}
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.prefixes[0], path)
}

func (r *reader) text(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, int64(MaxSize-r.size+1)))
	if r.size += len(text); r.size > MaxSize {
		return "", fmt.Errorf("%s: the configuration comes to more than %d MiB", path, MaxSize>>20)
	}
	return string(text), err
}

// expand puts what each include names after it. chain holds the files that are
// being read.
func (r *reader) expand(directives []*directive, chain []string, depth int) ([]*directive, error) {
	expanded := make([]*directive, 0, len(directives))
	for _, d := range directives {
		var included []*directive
		var err error
		switch r.directives++; {
		case r.directives > MaxDirectives:
			err = d.errorf("there are more than %d directives", MaxDirectives)
		case depth > MaxDepth:
			err = d.errorf("blocks and includes nest more than %d deep", MaxDepth)
		case d.block != nil:
			d.block, err = r.expand(d.block, chain, depth+1)
		case d.name == "include" && len(d.args) == 1:
			included, err = r.include(d, chain, depth+1)
		}
		if err != nil {
			return nil, err
		}
		expanded = append(append(expanded, d), included...)
	}
	return expanded, nil
}

// stockFiles come with nginx or certbot, and hold nothing that hlb needs.
var stockFiles = map[string]string{
	"mime.types":             "hlb has its own table of content types",
	"options-ssl-nginx.conf": tlsDefaults,
	"modules-enabled":        process,
	"modules":                process,
}

func (r *reader) include(d *directive, chain []string, depth int) ([]*directive, error) {
	for _, name := range []string{filepath.Base(d.arg(0)), filepath.Base(filepath.Dir(d.arg(0)))} {
		if reason, stock := stockFiles[name]; stock && (name != "modules" || depth == 1) {
			d.judge(Unnecessary, reason)
			return nil, nil
		}
	}
	d.judge(Converted, "")
	var included []*directive
	for _, path := range r.includedPaths(d) {
		if slices.Contains(chain, path) {
			return nil, d.errorf("%s includes itself", path)
		}
		if r.includes++; r.includes > MaxIncludes {
			return nil, d.errorf("files are included more than %d times", MaxIncludes)
		}
		text, err := r.includedText(d, path)
		if err != nil {
			return nil, err
		}
		directives, err := parse(path, text)
		if err == nil {
			directives, err = r.expand(directives, append(slices.Clip(chain), path), depth)
		}
		if err != nil {
			return nil, err
		}
		included = append(included, directives...)
	}
	return included, nil
}

func (r *reader) includedPaths(d *directive) []string {
	pattern := r.locate(d.arg(0))
	if !strings.ContainsAny(d.arg(0), "*?[") {
		return []string{pattern}
	}
	// Glob takes a folder that it may not read for an empty one.
	if _, err := os.ReadDir(filepath.Dir(pattern)); errors.Is(err, fs.ErrPermission) {
		d.unguarded("the folder cannot be read; run the import as a user who can")
	}
	paths, _ := filepath.Glob(pattern)
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") })
	if len(paths) == 0 {
		d.judge(Differs, "no file here matches; if some do on the server, run the import there")
	}
	return paths
}

// includedText judges an include that cannot be read, and gives it no text.
func (r *reader) includedText(d *directive, path string) (string, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		d.unguarded(path + " is not a regular file")
		return "", nil
	}
	text, err := r.text(path)
	pathErr, unreadable := errors.AsType[*fs.PathError](err)
	switch name := filepath.Base(path); {
	case !unreadable:
		return text, err
	case name == "proxy_params" && errors.Is(err, fs.ErrNotExist):
		d.judge(Differs, "the file is not here, so it was taken to be Debian's: Host and the forwarding headers")
		return "proxy_set_header Host $http_host;", nil
	case strings.HasSuffix(name, "cgi_params") || name == "uwsgi_params" || strings.HasPrefix(name, "fastcgi"):
		d.judge(Unsupported, notHTTP)
	default:
		d.unguarded(fmt.Sprintf("the included file is missing: %s: %v; run the import where nginx runs, or copy the file here", path, pathErr.Err))
	}
	return "", nil
}

// An argument holds an environment variable as its name between two NULs,
// which no file can contain.
const placeholderMark = "\x00"

var placeholder = regexp.MustCompile(`\$\{([A-Z][A-Z0-9_]+)\}|\$([A-Z][A-Z0-9_]+)\b`)

func hasPlaceholder(s string) bool { return strings.Contains(s, placeholderMark) }

// markPlaceholders finds the variables that are left for envsubst to fill in,
// as the nginx images do: those in capitals that nginx does not know.
func markPlaceholders(directives []*directive) {
	defined := map[string]bool{}
	walk(directives, func(d *directive) {
		switch d.name {
		case "set", "auth_request_set":
			defined[strings.ToLower(d.arg(0))] = true
		case "map", "geo", "split_clients":
			defined[strings.ToLower(d.arg(max(0, len(d.args)-1)))] = true
		}
	})
	walk(directives, func(d *directive) {
		for i, arg := range d.args {
			d.args[i] = placeholder.ReplaceAllStringFunc(arg, func(written string) string {
				name := strings.Trim(written, "${}")
				if name == "DOLLAR" {
					return "$"
				}
				if defined["$"+strings.ToLower(name)] {
					return written
				}
				return placeholderMark + name + placeholderMark
			})
		}
	})
}
