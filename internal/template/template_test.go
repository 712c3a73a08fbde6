package template

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hlb/hlb/internal/message"
	"github.com/hlb/hlb/internal/urlpath"
)

func valuesFor(target string) *Values {
	var path urlpath.Path
	if path.Parse([]byte(target)) != nil {
		return nil
	}
	return &Values{
		Request: &message.Request{Method: []byte("GET"), Host: []byte("Shop.example:8443"), Version: message.HTTP2, Header: message.Header{
			message.TextField("X-Tag", "a b"), message.TextField("x-tag", `<"c">`), message.TextField("Cookie", "k=v; id=7"),
		}},
		Target: []byte(target), Host: []byte("shop.example"), Matched: &path, Path: &path, Port: 8443, Secure: true,
		Client: netip.MustParseAddr("192.0.2.1"),
	}
}

func must(t *Template, err error) *Template {
	if err != nil {
		panic(err)
	}
	return t
}

func testScope() Scope {
	s := Scope{Prefix: len("/api/")}
	s = s.With(regexp.MustCompile(`^(?P<tenant>\w+)\.`), must(s.Parse("{host}")))
	s = s.With(regexp.MustCompile(`(?s)^/api/(.*?)(\.json)?$`), nil)
	from, version := must(s.Parse("{query.v}")), regexp.MustCompile(`^v(\d)`)
	tier := &Lookup{
		From: from, Default: must(s.Parse("none")), Exact: map[string]*Template{"beta": must(s.Parse("{method}"))},
		Patterns: []PatternCase{{version, must(s.With(version, from).Parse("version {1}"))}},
	}
	s.Lookup = func(name string) (*Lookup, error) { return map[string]*Lookup{"tier": tier}[name], nil }
	return s
}

func TestExpansion(t *testing.T) {
	for _, c := range []struct {
		text, target string
		place        Place
		want         string
	}{
		{"{scheme}://{host}:{port}{uri}", "/a%2Fb?c=d", URL, "https://shop.example:8443/a%2Fb?c=d"},
		{"{client_ip} {protocol} {authority}", "/", Field, "192.0.2.1 HTTP/2.0 Shop.example:8443"},
		{"/v2/{rest}{?query}", "/api/a%2Fb;c?d", URL, "/v2/a%2Fb;c?d"},
		{"{path}|{query}|{?query}", "/a%20b", Verbatim, "/a b||"},
		{"/{tenant}/{1}{2}", "/api/a%3Fb", URL, "/shop/a%3Fb"},
		{"/find?q={1}&from={uri}", "/api/a&b=%26?c", URL, "/find?q=a%26b%3D%26&from=/api/a%26b%3D%2526%3Fc"},
		{"/x?t={header.X-Tag}", "/", URL, "/x?t=a%20b,%20%3C%22c%22%3E"},
		{"{path}", "/a%0D%0AEvil:1", Field, "/a%0D%0AEvil:1"},
		{"<b>{header.x-tag}</b>", "/", Markup, "<b>a b, &lt;&#34;c&#34;&gt;</b>"},
		{`{"q":{"v":"{query.q}"}}`, "/?p=1&%71=%22+%0A", JSON, `{"q":{"v":"\" \n"}}`},
		{"{cookie.id}{cookie.none} {{host}", "/", Verbatim, "7 {host}"},
		{"<{tier}>", "/?v=BETA", Verbatim, "<GET>"},
		{"<{tier}>", "/?v=v2", Verbatim, "<version 2>"},
		{"<{tier}>", "/", Verbatim, "<none>"},
	} {
		if got := must(testScope().Parse(c.text)).Append(make([]byte, 0, 64), valuesFor(c.target), c.place); string(got) != c.want {
			t.Errorf("%s for %s is %q, want %q", c.text, c.target, got, c.want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"{hots}": "{hots} is not a request value", "{3}": "that many groups", "{head.x}": "not a request value",
		strings.Repeat("{tier}", 400): "more than 1000",
	} {
		if _, err := testScope().Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", text, err, want)
		}
	}
}

func TestQuotedTextComesBack(t *testing.T) {
	piece := rapid.SampledFrom([]string{"{", "}", "host", "x", "1", "?", "."})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		if got, constant := must(Scope{}.Parse(Quote(text))).Constant(); !constant || got != text {
			t.Fatalf("%q came back as %q", text, got)
		}
	})
}

func FuzzValuesStayData(f *testing.F) {
	f.Add("/{1}/{query.a}?{path}{tier}", "api/%0d%0a%20%23?a=%0a")
	scope := testScope()
	f.Fuzz(func(t *testing.T, text, rest string) {
		template, err := scope.Parse("/" + text)
		values := valuesFor("/" + rest)
		if err != nil || values == nil || !message.ValidTarget(values.Target) || !message.ValidTarget([]byte("/"+text)) {
			return
		}
		if field := template.Append(nil, values, Field); !message.ValidValue(field) {
			t.Errorf("%q is no field value", field)
		}
		if target := template.Append(nil, values, URL); !strings.Contains(text, "{tier}") && !message.ValidTarget(target) {
			t.Errorf("%q is no target", target)
		}
	})
}
