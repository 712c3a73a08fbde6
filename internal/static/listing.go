package static

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/hlb/hlb/internal/urlpath"
)

// MaxListed bounds the entries in a listing.
const MaxListed = 10_000

const listingHead = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Index of %[1]s</title>
<style>
:root{color-scheme:light dark;font-family:system-ui,sans-serif}
th{text-align:left}td,th{padding:.15em 2em .15em 0}td:last-child,th:last-child{text-align:right}
</style>
<h1>Index of %[1]s</h1>
<table>
<tr><th>Name<th>Modified (UTC)<th>Bytes
`

// Listing returns an HTML page of what is in the folder at path, which the
// client knows as shown. It leaves out what could not be fetched.
func (f *Folder) Listing(path, shown []byte) ([]byte, error) {
	if !visible(path) {
		return nil, fs.ErrNotExist
	}
	entries, more, err := f.list(string(path))
	if err != nil {
		return nil, classify(err)
	}
	var page bytes.Buffer
	fmt.Fprintf(&page, listingHead, html.EscapeString(string(shown)))
	if len(shown) > 1 {
		page.WriteString(`<tr><td><a href="../">../</a><td><td>` + "\n")
	}
	for _, e := range entries {
		// "./" keeps a name such as "javascript:x" from being read as a scheme.
		link := "./" + string(urlpath.AppendEscaped(nil, []byte(e.name)))
		fmt.Fprintf(&page, "<tr><td><a href=\"%s\">%s</a><td>%s<td>%s\n", html.EscapeString(link), html.EscapeString(e.name), e.modified, e.size)
	}
	page.WriteString("</table>\n")
	if more {
		fmt.Fprintf(&page, "<p>The folder has more than %d entries. The rest are not shown.\n", MaxListed)
	}
	return page.Bytes(), nil
}

// listed is a row of a listing. A folder has no size.
type listed struct{ name, modified, size string }

func (f *Folder) list(path string) (entries []listed, more bool, err error) {
	root, err := os.OpenRoot(f.Root)
	if err != nil {
		return nil, false, err
	}
	defer root.Close()
	folder, err := root.Open("." + path)
	if err != nil {
		return nil, false, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(MaxListed + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	for _, name := range names[:min(len(names), MaxListed)] {
		info, err := root.Stat("." + path + name)
		if err != nil || !visible([]byte("/"+name)) {
			continue
		}
		modified := info.ModTime().UTC().Format("2006-01-02 15:04")
		if info.IsDir() {
			entries = append(entries, listed{name + "/", modified, ""})
		} else if info.Mode().IsRegular() {
			entries = append(entries, listed{name, modified, fmt.Sprint(info.Size())})
		}
	}
	slices.SortFunc(entries, func(a, b listed) int {
		return cmp.Or(min(len(a.size), 1)-min(len(b.size), 1), strings.Compare(a.name, b.name))
	})
	return entries, len(names) > MaxListed, nil
}
