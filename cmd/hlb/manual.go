package main

import (
	"os"

	"github.com/alecthomas/kong"

	"github.com/hlb/hlb/internal/api"
	"github.com/hlb/hlb/internal/clidoc"
)

type manualCommand struct{}

func (manualCommand) Help() string {
	return `Example:

	hlb manual | man -l -`
}

var manualSections = []clidoc.Section{
	{Title: "EXIT STATUS", Items: [][2]string{
		{"0", "Done."},
		{"1", "Failed or refused."},
		{"2", "Wrong usage."},
		{"3", "Done, but with losses: a drain cut requests at its deadline, or an import was partial."},
	}},
	{Title: "ENVIRONMENT", Items: [][2]string{
		{"HLB_ADMIN", "The admin API's socket or URL."},
		{"HLB_TOKEN", "The token that an admin URL needs."},
		{"NO_COLOR", "Turns colours off."},
	}},
	{Title: "FILES", Items: [][2]string{
		{systemConfig, "The configuration."},
		{api.SystemSocket, "The system service's admin socket."},
		{"/var/lib/hlb", "Its drains, certificates and tokens."},
		{"/usr/share/doc/hlb", "The full manual."},
	}},
}

func (manualCommand) Run(parsed *kong.Context) error {
	_, err := os.Stdout.WriteString(clidoc.Manual(parsed.Model, summary, version(), manualSections))
	return err
}
