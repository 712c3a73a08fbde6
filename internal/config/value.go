package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// value is an expression that was given to a key.
//
// Messages quote a value as it is written, never as it comes out. That is what
// keeps the results of env() and file() out of them.
type value struct {
	*loader
	key  string
	expr hclsyntax.Expression
}

// reader turns a value into a setting.
type reader[T any] func(value) (T, error)

func (v value) with(expr hclsyntax.Expression) value { return value{v.loader, v.key, expr} }

func (v value) fail(err error) {
	at := v.expr.Range()
	if v.overwritten[position{at.Filename, at.Start.Byte}] {
		err = errSettled
	}
	v.report(at, err)
}

// written is the value's source text, and String the same for a message.
func (v value) written() string {
	at := v.expr.Range()
	return string(at.SliceBytes(v.files[at.Filename].text))
}

func (v value) String() string { return v.source(v.expr.Range()) }

// expected is the mistake of a value that is not what its key takes.
func (v value) expected(what string) error {
	return mistake{fmt.Sprintf("%s cannot be %s", v.key, v), "write " + what}
}

// secret reports whether some of the value comes from env() or file().
func (v value) secret() bool {
	switch expr := v.expr.(type) {
	case *hclsyntax.TemplateExpr:
		for _, part := range expr.Parts {
			if v.with(part).secret() {
				return true
			}
		}
	case *hclsyntax.TemplateWrapExpr, *hclsyntax.FunctionCallExpr:
		return true
	}
	return false
}

// items returns the members of a list. A single value is a list of one.
func (v value) items() []value {
	tuple, ok := v.expr.(*hclsyntax.TupleConsExpr)
	if !ok {
		return []value{v}
	}
	items := make([]value, len(tuple.Exprs))
	for i, expr := range tuple.Exprs {
		items[i] = v.with(expr)
	}
	return items
}

// list reads every member, so that each wrong one gets its own report.
func list[T any](read reader[T]) reader[[]T] {
	return func(v value) (results []T, failure error) {
		for _, item := range v.items() {
			result, err := read(item)
			if err != nil {
				item.fail(err)
				failure = errSettled
			}
			results = append(results, result)
		}
		return results, failure
	}
}

// entries reads { name = value } into a list, in the order of writing.
func entries[T any](read func(name, content value) (T, error)) reader[[]T] {
	return func(v value) (results []T, failure error) {
		object, ok := v.expr.(*hclsyntax.ObjectConsExpr)
		if !ok {
			return nil, v.expected(`names and values in braces, as in { "name" = "value" }`)
		}
		for _, item := range object.Items {
			content := v.with(item.ValueExpr)
			result, err := read(v.with(item.KeyExpr), content)
			if err != nil {
				content.fail(err)
				failure = errSettled
			}
			results = append(results, result)
		}
		return results, failure
	}
}

// table reads { name = value } into a map.
func table(readName, readContent reader[string]) reader[map[string]string] {
	return func(v value) (map[string]string, error) {
		result := map[string]string{}
		_, err := entries(func(name, content value) (key string, err error) {
			if key, err = checked(name, readName); err == nil {
				result[key], err = readContent(content)
			}
			return key, err
		})(v)
		return result, err
	}
}

// checked reads v, and reports a mistake at v itself.
func checked[T any](v value, read reader[T]) (T, error) {
	result, err := read(v)
	if err != nil {
		v.fail(err)
		err = errSettled
	}
	return result, err
}

// text reads a string. Numbers and booleans count as they are spelled.
func text(v value) (string, error) {
	return v.evaluate(func(s string) string { return s })
}

// evaluate is text that passes the results of env() and file() through escape.
func (v value) evaluate(escape func(string) string) (string, error) {
	switch expr := v.expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		if at := expr.Range(); v.overwritten[position{at.Filename, at.Start.Byte}] {
			return "", errSettled
		}
		if expr.Val.Type() == cty.String {
			return expr.Val.AsString(), nil
		}
		return v.written(), nil
	case *hclsyntax.UnaryOpExpr:
		return v.written(), nil
	case *hclsyntax.ObjectConsKeyExpr:
		if _, bare := expr.Wrapped.(*hclsyntax.ScopeTraversalExpr); bare {
			return v.written(), nil
		}
		return v.with(expr.Wrapped).evaluate(escape)
	case *hclsyntax.TemplateWrapExpr:
		return v.join([]hclsyntax.Expression{expr.Wrapped}, escape)
	case *hclsyntax.TemplateExpr:
		return v.join(expr.Parts, escape)
	case *hclsyntax.FunctionCallExpr:
		result, err := v.call(expr)
		return escape(result), err
	case *hclsyntax.ScopeTraversalExpr:
		return "", mistake{"the value needs double quotes", "write " + withQuotes(v.String())}
	}
	return "", v.expected("a single value, such as a string in double quotes")
}

func (v value) join(parts []hclsyntax.Expression, escape func(string) string) (string, error) {
	var joined strings.Builder
	for _, expr := range parts {
		part := v.with(expr)
		literal, isLiteral := expr.(*hclsyntax.LiteralValueExpr)
		_, isCall := expr.(*hclsyntax.FunctionCallExpr)
		if !isCall && (!isLiteral || literal.Val.Type() != cty.String) {
			// HCL itself would quietly turn "${1}" into "1".
			return "", mistake{
				fmt.Sprintf("${%s} is taken by HCL, and is no request value", part),
				fmt.Sprintf(`write {%[1]s} for a request value, ${env("%[1]s")} for an environment variable, or $${%[1]s} for the text itself`, part),
			}
		}
		s, err := part.evaluate(escape)
		if err != nil {
			return "", err
		}
		joined.WriteString(s)
	}
	return joined.String(), nil
}

func (v value) call(call *hclsyntax.FunctionCallExpr) (string, error) {
	var result string
	var err error
	switch {
	case call.Name == "env" && (len(call.Args) == 1 || len(call.Args) == 2):
		result, err = v.env(call.Args)
	case call.Name == "file" && len(call.Args) == 1:
		var content []byte
		content, err = fileContent(v.with(call.Args[0]))
		result = strings.TrimRight(string(plainText(content)), "\n")
	default:
		return "", mistake{"there is no function " + v.String(), `write env("NAME"), env("NAME", "default") or file("PATH")`}
	}
	if result != "" {
		v.secrets[result] = true
	}
	return result, err
}

func (v value) env(args []hclsyntax.Expression) (string, error) {
	name, err := text(v.with(args[0]))
	if err != nil {
		return "", err
	}
	if content := os.Getenv(name); content != "" && !v.isolated {
		return content, nil
	}
	switch {
	case len(args) == 2:
		return text(v.with(args[1]))
	case v.isolated:
		return "", errSettled
	}
	return "", mistake{
		fmt.Sprintf("the environment variable %s is empty or not set", v.with(args[0])),
		fmt.Sprintf(`set it where hlb starts, or give a default: env(%s, "...")`, v.with(args[0])),
	}
}

// filePath reads a path, and makes it absolute.
func filePath(v value) (string, error) {
	path, err := text(v)
	if err != nil {
		return "", err
	}
	if path == "" || strings.ContainsRune(path, 0) {
		return "", v.expected("a path")
	}
	return v.resolve(path), nil
}

func (v value) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(v.files[v.expr.Range().Filename].dir, path)
}

// describePath names the file that v resolved to.
func (v value) describePath(path string) string {
	if v.secret() {
		return v.String()
	}
	return path
}

// fileContent reads the file that a value names.
func fileContent(v value) ([]byte, error) {
	path, err := filePath(v)
	if err != nil {
		return nil, err
	}
	if v.isolated {
		return nil, errSettled
	}
	content, err := v.readRegular(path)
	if err != nil {
		return nil, unreadable(v.describePath(path), err)
	}
	return content, nil
}

// laterPath reads the path of something that is only needed at request time,
// and may yet be deployed.
func laterPath(v value) (string, error) {
	path, err := filePath(v)
	if err == nil && !v.isolated {
		if _, err := os.Stat(path); err != nil {
			m := unreadable(v.describePath(path), err)
			v.warn(v.expr.Range(), m.message, m.mend)
		}
	}
	return path, err
}
