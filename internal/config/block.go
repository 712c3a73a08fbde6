package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// block is a block being decoded, with its includes merged in. It has no
// schema: the keys that its decoder asks for are the ones it may have.
type block struct {
	*loader
	kind   string
	labels []string
	// at is the block's head, and labelsAt each label in it.
	at       hcl.Range
	labelsAt []hcl.Range

	attributes map[string]*hclsyntax.Attribute
	blocks     []nested
	// keys and kinds are the attributes and blocks that were asked for.
	keys, kinds []string
	missing     []requirement
	// failuresBefore is the loader's count when decoding began.
	failuresBefore int
}

type nested struct {
	*hclsyntax.Block
	chain []string
}

// requirement is something that a block lacks, and the keys that would supply it.
type requirement struct {
	mistake
	keys []string
}

// labelling says what labels a kind of block takes.
type labelling struct {
	min, max int
	example  string
}

var unlabelled = labelling{}

func labelled(example string) labelling { return labelling{1, 1, example} }

// set decodes the key into target, if it is there, and reports whether it did.
func set[T any](b *block, key string, target *T, read reader[T]) bool {
	b.keys = append(b.keys, key)
	attribute := b.attributes[key]
	if attribute == nil {
		return false
	}
	v := b.valueOf(attribute)
	result, err := read(v)
	if err != nil {
		v.fail(err)
		return false
	}
	*target = result
	return true
}

// need is set for a key that must be there.
func need[T any](b *block, key string, target *T, read reader[T], example string) bool {
	if !b.has(key) {
		b.lacks(key, fmt.Sprintf("add a line such as %s = %s", key, example))
	}
	return set(b, key, target, read)
}

// lacks reports what the block must have, unless an unknown key turns out to
// be a slip for it or for one of keys.
func (b *block) lacks(what, mend string, keys ...string) {
	b.missing = append(b.missing, requirement{mistake{b.kind + " lacks " + what, mend}, append(keys, what)})
}

// unsettled reports whether any of the block's settings so far is wrong or unknown.
func (b *block) unsettled() bool { return b.failures > b.failuresBefore || len(b.missing) > 0 }

// isFalse reports whether the block says "key = false".
func (b *block) isFalse(key string) bool {
	return b.attributes[key] != nil && b.valueOf(b.attributes[key]).written() == "false"
}

func (b *block) valueOf(attribute *hclsyntax.Attribute) value {
	return value{b.loader, attribute.Name, attribute.Expr}
}

// has reports whether the block has a key or a block of that name, right or wrong.
func (b *block) has(name string) bool {
	return b.attributes[name] != nil || slices.ContainsFunc(b.blocks, func(n nested) bool { return n.Type == name })
}

// where returns the place of a key, or else that of the block.
func (b *block) where(key string) hcl.Range {
	if attribute := b.attributes[key]; attribute != nil {
		return attribute.SrcRange
	}
	return b.at
}

// fail reports a mistake at a key, or at the block if it has no such key.
func (b *block) fail(key, message, mend string) { b.report(b.where(key), mistake{message, mend}) }

// refuse reports those of keys that the block has, for a reason.
func (b *block) refuse(reason, mend string, keys ...string) {
	for _, key := range keys {
		if b.has(key) {
			b.fail(key, key+" "+reason, mend)
		}
	}
}

// atMost reports the block that is the first beyond a limit on its kind.
func (b *block) atMost(limit, position int) {
	if position == limit+1 {
		b.fail("", fmt.Sprintf("there are more than %d %s blocks", limit, b.kind), "remove some")
	}
}

// each decodes every block of a kind, in order.
func (b *block) each(kind string, labels labelling, decode func(*block)) {
	b.kinds = append(b.kinds, kind)
	for _, n := range b.blocks {
		if n.Type != kind {
			continue
		}
		child := &block{
			loader: b.loader, kind: kind, labels: n.Labels, at: n.DefRange(), labelsAt: n.LabelRanges,
			attributes: map[string]*hclsyntax.Attribute{}, failuresBefore: b.failures,
		}
		if len(n.Labels) < labels.min || len(n.Labels) > labels.max {
			child.mendLabels(labels)
		}
		child.merge(n.Body, n.chain)
		decode(child)
		child.finish()
	}
}

// mendLabels reports the labels, and makes up for them so that the block's
// content can be checked.
func (b *block) mendLabels(want labelling) {
	message, head := "has too many labels", b.kind
	if len(b.labels) < want.min {
		message = "needs a label"
		b.labels, b.labelsAt = []string{want.example}, []hcl.Range{b.at}
	}
	if want.max > 0 {
		head = fmt.Sprintf("%s %q", b.kind, want.example)
	}
	b.fail("", b.kind+" "+message, "write it like "+head+" { ... }")
}

// one decodes the block of a kind that may be there once.
func (b *block) one(kind string, decode func(*block)) {
	var first *block
	b.each(kind, unlabelled, func(child *block) {
		if first != nil {
			child.fail("", "there is already a "+kind+" block at "+place(first.at), "merge the two")
		}
		first = child
		decode(child)
	})
}

// mainKeys lists the blocks that can be written as a key, which then stands
// for the block's main one: files = "dist" is files { root = "dist" }.
var mainKeys = map[string]string{
	"files": "root", "redirect": "to", "respond": "status", "rewrite": "to", "hsts": "max_age", "log": "access",
	"basic_auth": "users", "cors": "origins", "connection_limit": "max", "request_headers": "set", "response_headers": "set",
}

// switchedOff is one for a block that also has short forms. It reports
// "kind = false".
func (b *block) switchedOff(kind string, decode func(*block)) bool {
	b.one(kind, decode)
	return b.shorthand(kind, decode)
}

// shorthand decodes a block that is written as a key: true for its defaults,
// false for none, or the value of its main key.
func (b *block) shorthand(kind string, decode func(*block)) (off bool) {
	b.keys = append(b.keys, kind)
	attribute := b.attributes[kind]
	if attribute == nil {
		return false
	}
	v := b.valueOf(attribute)
	child := &block{loader: b.loader, kind: kind, at: attribute.SrcRange, failuresBefore: b.failures}
	if main := mainKeys[kind]; main != "" && v.written() != "true" && v.written() != "false" {
		child.attributes = map[string]*hclsyntax.Attribute{main: attribute}
	} else if on, err := boolean(v); err != nil {
		if !errors.Is(err, errSettled) {
			v.fail(v.expected("true or false, or a block with no equals sign: " + kind + " { ... }"))
		}
		return false
	} else if !on {
		off = true
	}
	if slices.ContainsFunc(b.blocks, func(n nested) bool { return n.Type == kind }) {
		b.fail(kind, kind+" is both a key and a block", "keep one of the two")
	} else if !off {
		decode(child)
		child.finish()
	}
	return off
}

// optional decodes a block into target. Without the block target is left as
// it is, and "kind = false" clears it.
func optional[T any](b *block, kind string, target **T, decode func(*block) *T) {
	if b.switchedOff(kind, func(child *block) { *target = decode(child) }) {
		*target = nil
	}
}

// several is optional for a block that may be repeated.
func several[T any](b *block, kind string, target *[]T, decode func(*block) T) {
	var own []T
	add := func(child *block) { own = append(own, decode(child)) }
	b.each(kind, unlabelled, add)
	if b.shorthand(kind, add) || own != nil {
		*target = own
	}
}

// finish reports what the decoder did not ask for, and what it missed.
func (b *block) finish() {
	var meant []string
	for name, attribute := range b.attributes {
		if !slices.Contains(b.keys, name) {
			meant = append(meant, b.unknown(name, attribute.NameRange))
		}
	}
	for _, n := range b.blocks {
		if !slices.Contains(b.kinds, n.Type) {
			meant = append(meant, b.unknown(n.Type, n.TypeRange))
		}
	}
	for _, r := range b.missing {
		if !slices.ContainsFunc(r.keys, func(key string) bool { return slices.Contains(meant, key) }) && !b.incomplete {
			b.report(b.at, r.mistake)
		}
	}
}

// unknown reports a name, and returns the one that was probably meant.
func (b *block) unknown(name string, at hcl.Range) string {
	if len(b.problems) >= maxProblems {
		return ""
	}
	switch {
	case slices.Contains(b.keys, name):
		b.report(at, mistake{name + " is a key, not a block", "write " + name + " = ..."})
		return name
	case slices.Contains(b.kinds, name):
		b.report(at, mistake{name + " is a block, not a key", "write " + name + " { ... }, with no equals sign"})
		return name
	}
	choices := slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.keys, b.kinds))))
	inside := "at the top level"
	if b.kind != "" {
		inside = "in " + b.kind
	}
	b.report(at, mistake{fmt.Sprintf("unknown key %q %s", name, inside), suggest(name, choices)})
	meant, _ := closest(name, choices)
	return meant
}

// names finds what is defined twice.
type names map[string]hcl.Range

// claim reports whether name was still free. what describes it in a message.
func (n names) claim(l *loader, name, what string, at hcl.Range) bool {
	if first, taken := n[name]; taken {
		l.report(at, mistake{what + " is already defined at " + place(first), "remove or change one of the two"})
		return false
	}
	n[name] = at
	return true
}

// name returns the block's label, which must be fit for commands and URLs and
// not yet be among taken.
func (b *block) name(taken names) string {
	const longestName = 128
	name := b.labels[0]
	unfit := func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:", r)
	}
	if name == "" || len(name) > longestName || strings.ContainsFunc(name, unfit) || strings.ContainsAny(name[:1], ".-:") {
		b.report(b.labelsAt[0], mistake{
			fmt.Sprintf("%s cannot name a %s", b.source(b.labelsAt[0]), b.kind),
			fmt.Sprintf("use up to %d letters, digits and . _ - :, starting with a letter or digit", longestName),
		})
	}
	taken.claim(b.loader, name, fmt.Sprintf("%s %.128q", b.kind, name), b.labelsAt[0])
	return name
}
