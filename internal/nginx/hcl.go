package nginx

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/hlb/hlb/internal/config"
)

// item is a key or a block of the output. Its value and labels are HCL text.
type item struct {
	key, value string
	labels     []string
	// body is nil for a key.
	body    body
	comment string
}

type body []item

func (b *body) set(key, value string) { *b = append(*b, item{key: key, value: value}) }

func (b *body) add(kind string, content body, labels ...string) {
	block := item{key: kind, body: append(body{}, content...)}
	for _, label := range labels {
		block.labels = append(block.labels, config.Quote(label))
	}
	*b = append(*b, block)
}

// addShort writes a block as a key, where that says the same.
func (b *body) addShort(kind, mainKey string, content body) {
	switch {
	case len(content) == 0:
		b.set(kind, "true")
	case len(content) == 1 && content[0].key == mainKey:
		b.set(kind, content[0].value)
	default:
		b.add(kind, content)
	}
}

// explain puts a comment above the last item.
func (b body) explain(comment string) { b[len(b)-1].comment = comment }

func keyed(key, value string) body { return body{{key: key, value: value}} }

func blockOf(kind string, content body) (b body) {
	b.add(kind, content)
	return b
}

// String writes the keys, and then the blocks. It leaves the indenting to hclwrite.
func (b body) String() string {
	var text strings.Builder
	for _, it := range b {
		if it.body == nil {
			text.WriteString(it.String() + "\n")
		}
	}
	roomy := false
	for _, it := range b {
		if it.body == nil {
			continue
		}
		written, afterRoomy := it.String(), roomy
		roomy = it.key == "route" || it.comment != "" || strings.Contains(written, "\n")
		if text.Len() > 0 && (roomy || afterRoomy) {
			text.WriteByte('\n')
		}
		text.WriteString(written + "\n")
	}
	return text.String()
}

func (it item) String() string {
	var comment string
	if it.comment != "" {
		comment = "# " + printable(it.comment) + "\n"
	}
	head := strings.Join(append([]string{it.key}, it.labels...), " ")
	switch {
	case it.key == "":
		return strings.TrimSuffix(comment, "\n")
	case it.body == nil:
		return comment + head + " = " + it.value
	}
	content := it.body.String()
	if strings.Count(content, "\n") == 1 && len(it.body) == 1 && it.body[0].body == nil && len(head)+len(content) < lineWidth {
		return comment + head + " { " + strings.TrimSuffix(content, "\n") + " }"
	}
	return comment + head + " {\n" + content + "}"
}

const lineWidth = 100

// replacePlaceholders rebuilds s from its stretches of text and its variables.
func replacePlaceholders(s string, text, variable func(string) string) string {
	var rebuilt strings.Builder
	for i, part := range strings.Split(s, placeholderMark) {
		if i%2 == 0 {
			rebuilt.WriteString(text(part))
		} else {
			rebuilt.WriteString(variable(part))
		}
	}
	return rebuilt.String()
}

// quote writes a string, in which placeholders become env().
func quote(s string) string {
	if isPlaceholder(s) {
		return "env(" + config.Quote(strings.Trim(s, placeholderMark)) + ")"
	}
	text := func(part string) string {
		quoted := config.Quote(part)
		return quoted[1 : len(quoted)-1]
	}
	return `"` + replacePlaceholders(s, text, func(name string) string { return "${env(" + config.Quote(name) + ")}" }) + `"`
}

func isPlaceholder(s string) bool {
	return strings.Count(s, placeholderMark) == 2 && strings.HasPrefix(s, placeholderMark) && strings.HasSuffix(s, placeholderMark)
}

// number writes digits bare, and anything else as a string.
func number(s string) string {
	if n, err := strconv.ParseUint(s, 10, 31); err == nil {
		return strconv.FormatUint(n, 10)
	}
	return quote(s)
}

func listOf(values []string, write func(string) string) string {
	written := make([]string, len(values))
	for i, value := range values {
		written[i] = write(value)
	}
	if oneLine := "[" + strings.Join(written, ", ") + "]"; len(oneLine) < lineWidth-20 {
		return oneLine
	}
	var lines []string
	for _, value := range written {
		if end := len(lines) - 1; end >= 0 && len(lines[end])+len(value) < lineWidth-20 {
			lines[end] += " " + value + ","
		} else {
			lines = append(lines, value+",")
		}
	}
	return "[\n" + strings.Join(lines, "\n") + "\n]"
}

func quoteAll(values []string) string { return listOf(values, quote) }

// pair is an entry of a map. Its value is HCL text.
type pair struct{ name, value string }

var bareKey = regexp.MustCompile(`^(host|method|scheme|path|uri|query|port|client_ip)$`)

func mapOf(pairs []pair) string {
	lines := make([]string, len(pairs))
	for i, p := range pairs {
		name := p.name
		if !bareKey.MatchString(name) {
			name = quote(name)
		}
		lines[i] = name + " = " + p.value
	}
	if len(lines) == 1 && !strings.Contains(lines[0], "\n") {
		return "{ " + lines[0] + " }"
	}
	return "{\n" + strings.Join(lines, "\n") + "\n}"
}
