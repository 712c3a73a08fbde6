package shell

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/term"
	"pgregory.net/rapid"
)

func TestPlaceholders(t *testing.T) {
	tcp := Node{Pool: "api", Name: "api-1", Address: "127.0.0.1:4001"}
	for _, c := range []struct {
		template      Template
		node          Node
		want, refusal string
	}{
		{template: "x {pool} {name} {address} {host} {port}", node: tcp, want: "x api api-1 127.0.0.1:4001 127.0.0.1 4001"},
		{template: "x ${name} {{.Name}} %{http_code} {print}", node: tcp, want: "x ${name} {{.Name}} %{http_code} {print}"},
		{template: "x {address} {host}", node: Node{Address: "[::1]:80"}, want: "x [::1]:80 ::1"},
		{template: "x {address}", node: Node{Address: "unix:/run/a.sock"}, want: "x unix:/run/a.sock"},
		{template: "x {port}", node: Node{Address: "unix:/run/a.sock"}, refusal: "has no {port}"},
		{template: "x {address}", node: Node{Address: "unix:/run/a b.sock"}, refusal: `write "$HLB_ADDRESS" instead of {address}`},
		{template: "x {address}", node: Node{Address: "[fe80::1%$(x)]:80"}, refusal: "a shell would give meaning"},
		{template: "x {name}", node: Node{Name: "--all"}, refusal: "a shell would give meaning"},
		{template: "x {name} {port}", node: Node{Name: "a\n", Address: "a:1"}, refusal: "a shell would give meaning"},
	} {
		command, err := c.template.For(c.node)
		if command.Line != c.want || (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%q for %q = %q, %v; want %q, %q", c.template, c.node, command.Line, err, c.want, c.refusal)
		}
	}
}

func TestValuesReachTheCommandUnchangedOrNotAtAll(t *testing.T) {
	path := filepath.Join(t.TempDir(), "output")
	rapid.Check(t, func(rt *rapid.T) {
		name := rapid.StringMatching("[a-c]{1,3}[ -~\n]{0,2}").Draw(rt, "name")
		node := Node{Name: name}
		copies := 5
		command, err := Template(`printf '%s|' "$HLB_NAME" = {name} '{name}' "{name}" "$(sh -c 'printf %s {name}')"`).For(node)
		if err != nil {
			copies = 1
			command, _ = Template(`printf '%s|' "$HLB_NAME" =`).For(node)
		}
		output, err := os.Create(path)
		if err != nil {
			rt.Fatal(err)
		}
		defer output.Close()
		err = command.Run(t.Context(), output)
		got, _ := os.ReadFile(path)
		if want := name + "|=|" + strings.Repeat(name+"|", copies-1); err != nil || string(got) != want {
			rt.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestStoppingACommandStopsItsChildren(t *testing.T) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		t.Skip("at a terminal, a command shares the caller's process group")
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("enough")
	go func() {
		_, _ = reader.Read(make([]byte, 1))
		cancel(cause)
	}()
	err = Command{Line: "(printf .; sleep 30; echo survived) & wait"}.Run(ctx, writer)
	writer.Close()
	if rest, _ := io.ReadAll(reader); !errors.Is(err, cause) || strings.Contains(string(rest), "survived") {
		t.Errorf("Run = %v, and then it wrote %q", err, rest)
	}
}

func TestAStoppedCommandIsOverOnlyWhenItsChildrenAre(t *testing.T) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		t.Skip("at a terminal, a command shares the caller's process group")
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = reader.Read(make([]byte, 1))
		cancel()
	}()
	done := filepath.Join(t.TempDir(), "done")
	_ = Command{Line: "(trap '' TERM; printf .; sleep 0.3; touch " + Quote(done) + ") & wait"}.Run(ctx, writer)
	if _, err := os.Stat(done); err != nil {
		t.Errorf("Run returned while a child was still at work: %v", err)
	}
}

func TestQuote(t *testing.T) {
	for text, want := range map[string]string{"api/a-1": "api/a-1", "": "''", "it's $x": `'it'\''s $x'`} {
		if got := Quote(text); got != want {
			t.Errorf("Quote(%q) = %s, want %s", text, got, want)
		}
	}
}
