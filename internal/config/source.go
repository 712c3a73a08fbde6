package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Limits on what one configuration may read.
const (
	// MaxFileSize bounds each file: the main one, an include, or what file() reads.
	MaxFileSize = 2 << 20
	// MaxTotalSize bounds them all, counting a file each time it is used.
	MaxTotalSize = 16 << 20
	// MaxIncludes bounds how many times files are included.
	MaxIncludes = 20_000
	// MaxDepth bounds the nesting of brackets, and that of includes.
	MaxDepth = 16
)

// sourceFile is a parsed file.
type sourceFile struct {
	// body is nil if the syntax is broken.
	body *hclsyntax.Body
	// text is as it was written, and shown is the same for reports, with its
	// secrets masked.
	text  []byte
	shown func() []byte
	// dir is where the file's relative paths start.
	dir   string
	order int
}

func (f *sourceFile) rank() int {
	if f == nil {
		return -1
	}
	return f.order
}

// parse reads text as the file called name.
func (l *loader) parse(name string, text []byte) *sourceFile {
	text = plainText(text)
	file := &sourceFile{text: bytes.Clone(text), order: len(l.files)}
	file.shown = sync.OnceValue(func() []byte { return maskSecrets(file.text) })
	l.files[name] = file
	var err error
	if file.dir, err = filepath.Abs(filepath.Dir(name)); err != nil {
		l.report(hcl.Range{}, err)
	}
	if !l.screen(name, text) {
		l.incomplete = true
		return file
	}
	parsed, diagnostics := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	whole := true
	for _, d := range diagnostics {
		l.report(*cmp.Or(d.Subject, &hcl.Range{}), syntaxMistake(d))
		whole = whole && d.Summary == "Attribute redefined"
	}
	if whole {
		file.body = parsed.Body.(*hclsyntax.Body)
	}
	l.incomplete = l.incomplete || !whole
	return file
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// plainText undoes what the editors of other systems do to a file.
func plainText(text []byte) []byte {
	return []byte(lineEnds.Replace(strings.TrimPrefix(string(text), "\uFEFF")))
}

// syntaxMistake rewords the complaints of HCL that speak past their cause.
func syntaxMistake(d *hcl.Diagnostic) mistake {
	switch d.Summary {
	case "Invalid escape sequence":
		return mistake{"unknown escape sequence", `double each backslash, as in "\\.png$"`}
	case "Invalid single-argument block definition":
		return mistake{"a block on one line holds only one key", "put each key, and the closing brace, on a line of its own"}
	case "Invalid block definition", "Argument or block definition required":
		return mistake{"this is neither a key nor a block", `write a key like pool = "api", and a block like site "example.com" {, with its brace on that line`}
	case "Unclosed configuration block":
		return mistake{"this { is never closed", "add the } of this block, or of one inside it"}
	}
	return mistake{strings.ToLower(d.Summary), d.Detail}
}

// readAll reads the file that open gives, within the limit on its size.
func readAll(open func(string) (*os.File, error), path string) ([]byte, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	if len(text) > MaxFileSize {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxFileSize>>20)
	}
	return text, err
}

// openRegular refuses pipes and devices, which could block a reload for ever.
func openRegular(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return os.Open(path)
}

// readRegular reads a file that the configuration names.
func (l *loader) readRegular(path string) ([]byte, error) {
	if l.size > MaxTotalSize {
		return nil, errTooMuch
	}
	text, err := readAll(openRegular, path)
	l.size += len(text)
	return text, err
}

var errTooMuch = fmt.Errorf("the configuration comes to more than %d MiB or %d includes", MaxTotalSize>>20, MaxIncludes)

// unreadable explains why the file that what describes could not be used.
func unreadable(what string, err error) mistake {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	m := mistake{message: fmt.Sprintf("cannot read %s: %v", what, err)}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		m.mend = "check the path; a relative one starts at the folder of the file that it is written in"
	case errors.Is(err, fs.ErrPermission):
		m.mend = "let the user that runs hlb read it, and enter the folders above it"
	}
	return m
}

// merge adds body to b, with the files that it includes. chain holds the files
// that lead to body.
func (b *block) merge(body *hclsyntax.Body, chain []string) {
	for name, attribute := range body.Attributes {
		if name == "include" {
			continue
		}
		if first, taken := b.attributes[name]; taken {
			b.report(attribute.NameRange, mistake{name + " is already set at " + place(first.NameRange), "keep one of the two"})
			continue
		}
		b.attributes[name] = attribute
	}
	include, pending := body.Attributes["include"]
	// Included blocks take the place of the include, since order can matter.
	for _, child := range body.Blocks {
		if pending && include.SrcRange.Start.Byte < child.TypeRange.Start.Byte {
			b.include(include, chain)
			pending = false
		}
		b.blocks = append(b.blocks, nested{child, chain})
	}
	if pending {
		b.include(include, chain)
	}
}

func (b *block) include(attribute *hclsyntax.Attribute, chain []string) {
	for _, v := range b.valueOf(attribute).items() {
		paths, err := includedPaths(v)
		for _, path := range paths {
			if err = b.includeFile(path, chain); err != nil {
				break
			}
		}
		if err != nil {
			b.incomplete = true
			v.fail(err)
		}
	}
}

func includedPaths(v value) ([]string, error) {
	pattern, err := text(v)
	if err != nil || v.isolated {
		return nil, cmp.Or(err, errSettled)
	}
	if v.secret() {
		return nil, mistake{"include takes plain paths", "write the path out, without env() or file()"}
	}
	dir := filepath.Dir(v.expr.Range().Filename)
	if filepath.IsAbs(pattern) {
		dir = ""
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{filepath.Join(dir, pattern)}, nil
	}
	folder := filepath.Join(dir, filepath.Dir(pattern))
	if strings.ContainsAny(filepath.Dir(pattern), "*?[") {
		return nil, mistake{"include has a wildcard in a folder's name", `use wildcards only in the last part, as in "sites/*.hcl"`}
	}
	// Unlike filepath.Glob, this tells a folder that cannot be read from an empty one.
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, unreadable(folder, err)
	}
	var paths []string
	for _, entry := range entries {
		matches, err := filepath.Match(filepath.Base(pattern), entry.Name())
		if err != nil {
			return nil, v.expected(`a path or a pattern such as "sites/*.hcl"`)
		}
		if matches && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, nil
}

func (b *block) includeFile(path string, chain []string) error {
	if b.includes++; b.includes > MaxIncludes || b.size > MaxTotalSize {
		return errTooMuch
	}
	if slices.Contains(chain, path) {
		return mistake{path + " includes itself", "narrow the pattern, or move the included files to a folder of their own"}
	}
	if len(chain) >= MaxDepth {
		return mistake{fmt.Sprintf("includes nest more than %d deep", MaxDepth), "look for a file that includes itself through a link"}
	}
	file := b.files[path]
	if file == nil {
		text, err := b.readRegular(path)
		if err != nil {
			return unreadable(path, err)
		}
		file = b.parse(path, text)
	} else {
		b.size += len(file.text)
	}
	if file.body != nil {
		b.merge(file.body, append(slices.Clip(chain), path))
	}
	return nil
}

// firstInvalid finds the first byte of text that UTF-8 text cannot hold.
func firstInvalid(name string, text []byte) (hcl.Range, bool) {
	at := hcl.InitialPos
	for at.Byte < len(text) {
		r, size := utf8.DecodeRune(text[at.Byte:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return hcl.Range{Filename: name, Start: at, End: at}, true
		}
		at.Byte += size
		if at.Column++; r == '\n' {
			at.Line, at.Column = at.Line+1, 1
		}
	}
	return hcl.Range{}, false
}
