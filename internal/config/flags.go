package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// Flags is a configuration of one pool and one site, without a file.
type Flags struct {
	// Listen is ":80" if empty.
	Listen []string
	// To lists the nodes' addresses. They are named node-1, node-2 and so on.
	To []string
	// Ready is the readiness path. Without it the check is a TCP connect.
	Ready string
}

// FromFlags returns the configuration that flags stand for. Its pool is "default".
func FromFlags(flags Flags) (*Config, error) {
	if len(flags.To) == 0 {
		return nil, errors.New("there is no node to send requests to; name each with --to HOST:PORT")
	}
	// Going through a file's text gives both ways the same defaults and checks.
	var text strings.Builder
	flagOnLine := []string{""}
	line := func(flag, format string, args ...any) {
		flagOnLine = append(flagOnLine, flag)
		fmt.Fprintf(&text, format+"\n", args...)
	}
	if len(flags.Listen) > 0 {
		addresses := make([]string, len(flags.Listen))
		for i, address := range flags.Listen {
			addresses[i] = Quote(address)
		}
		line("--listen", "listen { http = [%s] }", strings.Join(addresses, ", "))
	}
	line("", `pool "default" {`)
	for i, address := range flags.To {
		line("--to", `node "node-%d" { address = %s }`, i+1, Quote(strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/")))
	}
	if flags.Ready != "" {
		line("--ready", "readiness { path = %s }", Quote(flags.Ready))
	}
	line("", "}\n"+`site "*" {`+"\n"+`route "/" { pool = "default" }`+"\n}")

	c, err := newLoader().load("flags", []byte(text.String()))
	problems, _ := errors.AsType[Problems](err)
	var failures []error
	for _, p := range problems {
		flag := cmp.Or(flagOnLine[min(p.Line, len(flagOnLine)-1)], "flags")
		if strings.Contains(p.Message, "already defined") {
			failures = append(failures, fmt.Errorf("%s has the same address twice", flag))
			continue
		}
		_, wrong, _ := strings.Cut(p.Message, " ")
		failures = append(failures, fmt.Errorf("%s %s; %s", flag, wrong, p.Mend))
	}
	return c, errors.Join(failures...)
}

// Quote returns text as an HCL string.
func Quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }
