package main

import (
	"errors"
	"os"

	"github.com/hlb/hlb/internal/nginx"
)

type importCommand struct {
	Nginx importNginxCommand `cmd:"" help:"Convert an nginx configuration."`
}

type importNginxCommand struct {
	File         string `arg:"" help:"A whole nginx.conf, or one site's file."`
	AllowPartial bool   `help:"Write the result even if something that matters could not be converted."`
}

func (importNginxCommand) Help() string {
	return `The configuration goes to standard output, and a report on its directives to standard
error. The exit status of a partial import is 3, and a route whose access control was not
converted denies all.

Example:

	hlb import nginx /etc/nginx/nginx.conf > hlb.hcl`
}

type importResult struct {
	Complete bool   `json:"complete"`
	HCL      string `json:"hcl,omitempty"`
	Report   string `json:"report"`
}

func (c importNginxCommand) Run(g *globals) error {
	imported, err := nginx.Import(c.File)
	if err != nil {
		return err
	}
	result := importResult{Complete: imported.Complete(), Report: imported.Report()}
	if result.Complete || c.AllowPartial {
		result.HCL = string(imported.HCL)
	}
	if g.JSON {
		err = g.print(result, nil)
	} else {
		g.progress.Lines(result.Report)
		_, err = os.Stdout.WriteString(result.HCL)
	}
	switch {
	case err != nil || result.Complete:
		return err
	case c.AllowPartial:
		return errLosses
	}
	return errors.New("nothing was written, since hlb would not behave as nginx does; to get the rest, use --allow-partial")
}
