package api

import (
	"errors"
	"fmt"
	"net/http"
)

// Code names a kind of failure. Codes are stable, and the prose is not.
type Code string

// The failures of the admin API.
const (
	BadRequest       Code = "bad_request"
	Unauthorized     Code = "unauthorized"
	Forbidden        Code = "forbidden"
	NotFound         Code = "not_found"
	MethodNotAllowed Code = "method_not_allowed"
	// LastNode refuses to take out a pool's last ready node without force.
	LastNode Code = "last_ready_node"
	// RollInProgress refuses a second roll of a pool.
	RollInProgress Code = "roll_in_progress"
	// Conflict is a call that does not fit the daemon's state or setup.
	Conflict      Code = "conflict"
	InvalidConfig Code = "invalid_config"
	UpgradeFailed Code = "upgrade_failed"
	// NotSaved means that the state file could not be written.
	NotSaved Code = "not_saved"
	Internal Code = "internal"
	// Superseded comes from a process that an upgrade replaced. The same call
	// on a new connection reaches its successor.
	Superseded   Code = "superseded"
	ShuttingDown Code = "shutting_down"
	TimedOut     Code = "timed_out"
)

var statuses = map[Code]int{
	BadRequest:       http.StatusBadRequest,
	Unauthorized:     http.StatusUnauthorized,
	Forbidden:        http.StatusForbidden,
	NotFound:         http.StatusNotFound,
	MethodNotAllowed: http.StatusMethodNotAllowed,
	LastNode:         http.StatusConflict,
	RollInProgress:   http.StatusConflict,
	Conflict:         http.StatusConflict,
	InvalidConfig:    http.StatusUnprocessableEntity,
	UpgradeFailed:    http.StatusInternalServerError,
	NotSaved:         http.StatusInsufficientStorage,
	Internal:         http.StatusInternalServerError,
	Superseded:       http.StatusServiceUnavailable,
	ShuttingDown:     http.StatusServiceUnavailable,
	TimedOut:         http.StatusGatewayTimeout,
}

// Problem is an error in the form of RFC 9457.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   Code   `json:"code"`
	// Detail is ready to print. For a bad config it is every diagnostic, with
	// its source line.
	Detail string `json:"detail"`
}

// Errorf makes a Problem with the status that belongs to code.
func Errorf(code Code, format string, args ...any) *Problem {
	status := statuses[code]
	return &Problem{
		Title:  http.StatusText(status),
		Status: status,
		Code:   code,
		Detail: fmt.Sprintf(format, args...),
	}
}

func (p *Problem) Error() string { return p.Detail }

// CodeOf returns the code of the Problem in err, or "".
func CodeOf(err error) Code {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p.Code
	}
	return ""
}
