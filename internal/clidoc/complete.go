package clidoc

import (
	"embed"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

//go:embed hlb.bash hlb.zsh hlb.fish
var scripts embed.FS

// Script returns the completion script for a shell. It passes the words typed
// so far to `hlb complete`, and offers file names if that prints nothing.
func Script(shell string) ([]byte, error) { return scripts.ReadFile("hlb." + shell) }

// Lookup returns the values of the kind that a `complete:"KIND"` tag names.
// It is given the flags typed so far, by their long names.
type Lookup func(kind string, flags map[string]string) []string

// Complete returns what the last of words, which follow the program's name,
// could become.
func Complete(app *kong.Application, words []string, lookup Lookup) []string {
	if len(words) == 0 {
		words = []string{""}
	}
	at := position{command: app.Node, flags: map[string]string{}}
	for _, word := range words[:len(words)-1] {
		at.advance(word)
	}
	partial := words[len(words)-1]
	return slices.DeleteFunc(at.candidates(partial, lookup), func(candidate string) bool {
		return !strings.HasPrefix(candidate, partial)
	})
}

// position is a place in the grammar.
type position struct {
	command   *kong.Node
	arguments int
	flags     map[string]string
	// open is the flag whose value comes next.
	open *kong.Flag
}

func (p *position) advance(word string) {
	switch {
	case p.open != nil && word == "=": // bash splits --flag=value into three words
	case p.open != nil:
		p.flags[p.open.Name], p.open = word, nil
	case strings.HasPrefix(word, "-"):
		name, value, joined := strings.Cut(word, "=")
		for _, flag := range p.allFlags() {
			if flag.IsBool() || name != "--"+flag.Name && name != "-"+string(flag.Short) {
				continue
			}
			if p.flags[flag.Name] = value; !joined {
				p.open = flag
			}
		}
	default:
		if i := slices.IndexFunc(p.command.Children, func(c *kong.Node) bool { return c.Name == word }); i >= 0 {
			p.command = p.command.Children[i]
		} else {
			p.arguments++
		}
	}
}

func (p *position) candidates(partial string, lookup Lookup) []string {
	var names []string
	switch {
	case p.open != nil:
		return p.values(p.open.Value, lookup)
	case p.arguments < len(p.command.Positional) && !strings.HasPrefix(partial, "-"):
		return p.values(p.command.Positional[p.arguments], lookup)
	case p.command.Leaf() || strings.HasPrefix(partial, "-"):
		for _, flag := range p.allFlags() {
			names = append(names, "--"+flag.Name)
		}
	default:
		for _, child := range p.command.Children {
			if !child.Hidden {
				names = append(names, child.Name)
			}
		}
	}
	return names
}

func (p *position) values(value *kong.Value, lookup Lookup) []string {
	if value.Enum != "" {
		return value.EnumSlice()
	}
	if kind := value.Tag.Get("complete"); kind != "" {
		return lookup(kind, p.flags)
	}
	return nil
}

func (p *position) allFlags() []*kong.Flag { return slices.Concat(p.command.AllFlags(true)...) }
