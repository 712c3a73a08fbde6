// Package traffic names the ways a request can end, and counts them.
package traffic

// Reason says why hlb answered a request itself, or why an answer ended early.
// Its code is the same in Proxy-Status, the access log and the metrics, and
// users' scripts depend on it.
type Reason uint8

// The reasons. docs/monitoring.md explains each.
const (
	// ReasonNone is a node's own answer, relayed whole.
	ReasonNone Reason = iota

	BadRequest
	HeadTooLarge
	TargetTooLong
	UnsupportedRequest
	ClientTimeout
	ClientLeft
	BodyTooLarge
	NoSite
	NoRoute
	Misdirected

	NoReadyNode
	Overloaded
	ConnectFailed
	NodeTLSFailed
	NodeTimeout
	NodeClosed
	BadAnswer
	AnswerCut
	DrainCut
	SpoolFull
	Internal

	Redirect
	HTTPSRedirect
	FixedAnswer
	StaticFile
	FileNotFound
	MethodNotAllowed
	Denied
	Unauthorized
	AuthUnavailable
	RateLimited
	ConnectionLimited
	Maintenance
	Preflight
	ACMEChallenge
	Options

	reasonCount
)

var reasons = [reasonCount]struct{ code, proxyStatusError string }{
	ReasonNone: {"none", ""},

	BadRequest:         {"bad_request", "http_request_error"},
	HeadTooLarge:       {"head_too_large", "http_request_error"},
	TargetTooLong:      {"target_too_long", "http_request_error"},
	UnsupportedRequest: {"unsupported_request", "http_request_error"},
	ClientTimeout:      {"client_timeout", "http_request_error"},
	ClientLeft:         {"client_left", ""},
	BodyTooLarge:       {"body_too_large", "http_request_error"},
	NoSite:             {"no_site", "destination_not_found"},
	NoRoute:            {"no_route", "destination_not_found"},
	Misdirected:        {"misdirected", "http_request_error"},

	NoReadyNode:   {"no_ready_node", "destination_unavailable"},
	Overloaded:    {"overloaded", "connection_limit_reached"},
	ConnectFailed: {"connect_failed", "connection_refused"},
	NodeTLSFailed: {"node_tls_failed", "tls_protocol_error"},
	NodeTimeout:   {"node_timeout", "http_response_timeout"},
	NodeClosed:    {"node_closed", "connection_terminated"},
	BadAnswer:     {"bad_answer", "http_protocol_error"},
	AnswerCut:     {"answer_cut", "http_response_incomplete"},
	DrainCut:      {"drain_cut", "connection_terminated"},
	SpoolFull:     {"spool_full", "proxy_internal_error"},
	Internal:      {"internal", "proxy_internal_error"},

	Redirect:          {"redirect", ""},
	HTTPSRedirect:     {"https_redirect", ""},
	FixedAnswer:       {"fixed_answer", ""},
	StaticFile:        {"static_file", ""},
	FileNotFound:      {"file_not_found", "http_request_error"},
	MethodNotAllowed:  {"method_not_allowed", "http_request_error"},
	Denied:            {"denied", "http_request_denied"},
	Unauthorized:      {"unauthorized", "http_request_denied"},
	AuthUnavailable:   {"auth_unavailable", "destination_unavailable"},
	RateLimited:       {"rate_limited", "http_request_error"},
	ConnectionLimited: {"connection_limited", "http_request_error"},
	Maintenance:       {"maintenance", "destination_unavailable"},
	Preflight:         {"preflight", ""},
	ACMEChallenge:     {"acme_challenge", ""},
	Options:           {"options", ""},
}

// String returns the stable code.
func (r Reason) String() string { return reasons[r].code }

// ProxyStatusError returns the proxy error type of RFC 9209 2.3, or "" for an
// answer that is no error.
func (r Reason) ProxyStatusError() string { return reasons[r].proxyStatusError }
