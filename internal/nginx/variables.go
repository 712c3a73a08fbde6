package nginx

import (
	"errors"
	"fmt"
	"maps"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"

	"github.com/hlb/hlb/internal/template"
)

// variables says what nginx's variables stand for at one point of a script.
// Assignments are followed here, at import, so that requests pay nothing for them.
type variables struct {
	*converter
	// assigned holds templates. It is shared, and replaced to make a change.
	assigned map[string]string
	// groups is how many groups the latest regular expression has.
	groups int
}

var builtins = map[string]string{
	"host": "{host}", "http_host": "{authority}", "scheme": "{scheme}", "server_port": "{port}", "server_protocol": "{protocol}",
	"request_method": "{method}", "request_uri": "{uri}", "uri": "{path}", "document_uri": "{path}",
	"args": "{query}", "query_string": "{query}", "remote_addr": "{client_ip}", "binary_remote_addr": "{client_ip}",
	"proxy_protocol_addr": "{client_ip}", "proxy_add_x_forwarded_for": "{client_ip}",
	"remote_user": "{user}", "request_id": "{request_id}", "upstream_addr": "{node}",
	"content_type": "{header.Content-Type}", "content_length": "{header.Content-Length}",
	// hlb has no early data and no cache.
	"ssl_early_data": "", "upstream_cache_status": "",
}

var (
	variableSyntax = regexp.MustCompile(`\$is_args\$(?:args|query_string)\b|\$\{is_args\}\$\{args\}|\$([1-9])|\$\{(\w+)\}|\$(\w+)`)
	numberedGroup  = regexp.MustCompile(`\{[1-9]\}`)
)

const (
	maxTemplateLength = 64 << 10
	// overwrittenGroup stands for a value that is out of a template's reach.
	overwrittenGroup = "\x00\x00"
)

// translate returns the template for text with nginx's variables in it.
func (v variables) translate(text string) (string, error) {
	var result strings.Builder
	end := 0
	for _, at := range variableSyntax.FindAllStringIndex(text, -1) {
		literal, value, err := text[end:at[0]], "{?query}", error(nil)
		if name := strings.Trim(text[at[0]:at[1]], "${}"); !strings.Contains(name, "$") {
			value, err = v.resolve(strings.ToLower(name))
		}
		switch {
		case err != nil:
			return "", err
		case strings.HasSuffix(literal, "{"):
			return "", errors.New("a variable directly follows a brace; put a space between them")
		case result.Len() > maxTemplateLength:
			return "", fmt.Errorf("the text comes to more than %d KiB", maxTemplateLength>>10)
		}
		result.WriteString(template.Quote(literal) + value)
		end = at[1]
	}
	result.WriteString(template.Quote(text[end:]))
	v.work += result.Len()
	return result.String(), nil
}

func (v variables) resolve(name string) (string, error) {
	if n, err := strconv.Atoi(name); err == nil {
		if n > v.groups {
			return "", nil
		}
		return "{" + strconv.Itoa(n) + "}", nil
	}
	if value, found := v.assigned[name]; found {
		if value == overwrittenGroup {
			return "", fmt.Errorf("the value of $%s could not be carried to here", name)
		}
		return value, nil
	}
	if value, found := builtins[name]; found {
		return value, nil
	}
	if d := v.maps[name]; d != nil {
		return v.mapped(name, d)
	}
	family, member, _ := strings.Cut(name, "_")
	switch {
	case name == "is_args":
		return v.lookup(name, "{query}", []pair{{"", `""`}}, "?"), nil
	case name == "https":
		return v.lookup(name, "{scheme}", []pair{{"https", `"on"`}}, ""), nil
	case member == "":
	case family == "http":
		return "{header." + textproto.CanonicalMIMEHeaderKey(strings.ReplaceAll(member, "_", "-")) + "}", nil
	case family == "arg":
		return "{query." + member + "}", nil
	case family == "cookie":
		return "{cookie." + member + "}", nil
	}
	return "", fmt.Errorf("hlb has no request value like $%s", name)
}

// with returns the variables after an assignment.
func (v variables) with(name, value string) variables {
	v = v.copied()
	v.assigned[strings.ToLower(name)] = value
	return v
}

func (v variables) copied() variables {
	assigned := make(map[string]string, len(v.assigned)+1)
	maps.Copy(assigned, v.assigned)
	v.assigned = assigned
	v.work += len(assigned)
	return v
}

// matching returns the variables after a regular expression has matched.
func (v variables) matching(pattern *regexp.Regexp) variables {
	if pattern == nil || pattern.NumSubexp() == 0 {
		return v
	}
	v = v.copied()
	for name, value := range v.assigned {
		if numberedGroup.MatchString(value) {
			v.assigned[name] = overwrittenGroup
		}
	}
	v.groups = pattern.NumSubexp()
	for i, name := range pattern.SubexpNames() {
		if template.Builtin(name) {
			v.assigned[name] = "{" + strconv.Itoa(i) + "}"
		} else if name != "" {
			v.assigned[strings.ToLower(name)] = "{" + name + "}"
		}
	}
	return v
}

// template translates an argument of d, and judges d if it cannot.
func (v variables) template(d *directive, text string) (string, bool) {
	result, err := v.translate(text)
	if err != nil {
		d.judge(Unsupported, err.Error())
	}
	return result, err == nil
}

var requestValue = regexp.MustCompile(`\{(\?query|[\w.-]+)\}`)

func constant(text string) bool { return !requestValue.MatchString(text) }

// subject writes a template where hlb also takes a bare name.
func subject(text string) string {
	if parts := requestValue.FindStringSubmatch(text); parts != nil && parts[0] == text {
		family, _, _ := strings.Cut(parts[1], ".")
		if template.Builtin(family) || family != parts[1] {
			return parts[1]
		}
	}
	return text
}
