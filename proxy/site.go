package proxy

import (
	"net/netip"
	"time"
)

// Fields described as templates may hold request values such as {host},
// {client_ip} or {1}; package internal/template lists them. Patterns are RE2
// regular expressions. Paths of files are absolute.

// Site is a set of host names and the routes that serve them.
type Site struct {
	// Names are in lower case: "example.com", "*.example.com" (at any depth),
	// "www.*", "~pattern", or "*" for any other host.
	Names []string
	// Label tells apart sites that share their first name. See ID.
	Label string
	// Secure sites are served on the TLS listeners. The cleartext ones
	// redirect to them, unless another site has the name there or Cleartext
	// asks for the site to be served on both.
	Secure, Cleartext bool
	// Ports ties the site to the listeners on these ports. Empty is all.
	Ports []uint16
	// HSTS is the Strict-Transport-Security value for answers over TLS.
	HSTS string
	// Lookups define further request values for the site's templates.
	Lookups []Lookup
	// Rewrites run before a route is chosen.
	Rewrites []Rewrite
	Routes   []Route
	// Policy governs the requests that reach no route. Routes do not inherit
	// it here: each carries all that applies to it.
	Policy
}

// ID identifies the site in logs, in metrics and to Env.
func (s *Site) ID() string {
	if s.Label != "" {
		return s.Label
	}
	return s.Names[0]
}

// Route says what happens to the requests that match it.
//
// An exact route wins, then the first Regex route, then the longest prefix. A
// route whose Methods or When do not hold is passed over, and among routes
// with one path those with conditions are tried first, in order.
type Route struct {
	Path  string
	Match Match
	// Methods is empty for all. GET includes HEAD.
	Methods []string
	// When lists conditions that must all hold.
	When []Condition

	// The action is one of Pool, Redirect and Respond. Files may stand alone,
	// or before one of them, which then gets what no file answers.
	Pool     string
	Redirect *Redirect
	Respond  *Respond
	Files    *Files

	// Rewrites change the path for the action. Where none matches, StripPrefix
	// removes Path from the front and AddPrefix is put there.
	Rewrites    []Rewrite
	StripPrefix bool
	AddPrefix   string
	// Host is a template for the Host that the node gets. Empty keeps the client's.
	Host string
	// Locations mend the Location and Refresh fields of a node's answer; the
	// first that fits applies. Where none does, and unless KeepLocation is set,
	// a URL that names the node or Host is pointed back at the site, and the
	// change of prefix is undone in it.
	Locations    []Replacement
	KeepLocation bool

	// Timeout bounds silence, from the client or from the node.
	Timeout time.Duration
	// BodyLimit bounds a request's body in bytes. Zero is no limit.
	BodyLimit int64
	// BufferRequests collects each body whole before a node is chosen, and
	// BufferResponses takes each answer off the node as fast as it comes.
	BufferRequests, BufferResponses bool
	// Unlogged keeps the route's requests out of the access log.
	Unlogged bool

	Policy
}

// Match is the way in which a route's Path is compared with a request's.
type Match uint8

// The kinds of route.
const (
	// Prefix compares bytes, not segments: "/api" matches "/apiary".
	Prefix Match = iota
	// FinalPrefix is a Prefix that, where it is the longest, beats Regex routes.
	FinalPrefix
	Exact
	Regex
	// Named routes have a Path such as "@app", and only Files.Else and
	// Rewrite.To lead there.
	Named
)

// Condition tests a request value.
type Condition struct {
	// Value is a template, such as "{header.Accept}" or "{query.page}".
	Value string
	// Value must match Pattern or, if that is empty, be Equals. A value that
	// the request lacks is "".
	Equals, Pattern string
	Not             bool
}

// Lookup defines the request value {Name} by cases.
type Lookup struct {
	Name string
	// From and Default are templates.
	From, Default string
	// Cases without a Pattern are tried first, then the others in order.
	Cases []Case
}

// Case is one row of a Lookup. Equals ignores letter case.
type Case struct {
	Equals, Pattern string
	// Result is a template, in which {1} is a group of Pattern.
	Result string
}

// Rewrite replaces a request's path. Of a list, the first that matches applies.
type Rewrite struct {
	// Pattern is matched against the path, and its groups become {1} and so
	// on. Empty matches every path and leaves the route's groups in place.
	Pattern string
	When    []Condition
	// To is a template. The request's query is kept unless To has a "?".
	// It may also name a Named route, which gets the path as it is.
	To string
	// Status, if set, redirects the client to To.
	Status int
	// Reroute chooses a route afresh for the new path.
	Reroute bool
}

// Replacement exchanges the prefix From for To. Both are templates.
type Replacement struct{ From, To string }

// Redirect sends the client elsewhere.
type Redirect struct {
	// To is a template for the whole Location: {uri} keeps path and query.
	To     string
	Status int
}

// Respond is a fixed answer.
type Respond struct {
	Status int
	// Body is a template. Without one, an error status gets its error page.
	Body string
	// ContentType is plain text if empty.
	ContentType string
	// Close ends the request with no answer at all.
	Close bool
}

// Files serves what is in a folder.
type Files struct {
	// Root is joined with the path, after any rewrite or change of prefix.
	Root string
	// Try lists templates for the paths to look for, by default "{path}" and
	// "{path}/". One that ends in a slash stands for a folder's Index or
	// listing. A single-page application ends the list with "/index.html".
	Try []string
	// Index lists the files that stand for their folder.
	Index []string
	// Else takes the requests that no file answers: a Named route, or a
	// template for a path that is routed afresh.
	Else string
	// Listing shows what is in a folder that has no Index.
	Listing bool
	// Precompressed sends NAME.br, NAME.zst or NAME.gz where one is accepted.
	Precompressed bool
	// CacheControl is sent with files, and not with what Else or a pool answers.
	CacheControl string
	// Types adds content types by extension, written without the dot.
	// DefaultType is for unknown ones; empty is application/octet-stream.
	Types       map[string]string
	DefaultType string
}

// Policy is what a site or a route may ask for beside its action. The zero
// value asks for nothing.
type Policy struct {
	// Access is tried in order, and the first rule that holds the client's
	// address decides. A client that no rule holds is let in.
	Access      []AccessRule
	BasicAuth   *BasicAuth
	ForwardAuth *ForwardAuth
	// SatisfyAny lets a client that Access allows skip authentication, and one
	// that it denies in by authenticating.
	SatisfyAny       bool
	RateLimits       []RateLimit
	ConnectionLimits []ConnectionLimit
	Maintenance      *Maintenance

	// RequestHeaders and ResponseHeaders are applied in order.
	RequestHeaders, ResponseHeaders []HeaderEdit
	Compress                        *Compress
	CORS                            *CORS
	ErrorPages                      []ErrorPage
}

// AccessRule allows or denies a range of addresses. The zero Range holds all.
type AccessRule struct {
	Allow bool
	Range netip.Prefix
}

// BasicAuth asks for a name and password from an htpasswd file.
type BasicAuth struct{ Realm, File string }

// ForwardAuth asks a service about each request. A 2xx answer lets the request
// pass, and any other below 500 goes to the client.
type ForwardAuth struct {
	// Pool is the service, and Path a template for the target that it gets.
	Pool, Path string
	// RequestHeaders edit the question, which starts as the request's fields
	// with X-Forwarded-Method and X-Forwarded-Uri.
	RequestHeaders []HeaderEdit
	// CopyHeaders go from a 2xx answer into the request, in place of any that
	// the client sent.
	CopyHeaders []string
	Timeout     time.Duration
}

// RateLimit lets each key make Requests in every Per.
type RateLimit struct {
	// Zone names the counters. Limits with one Zone share them, and they
	// outlast a reload.
	Zone string
	// Key is a template, "{client_ip}" if empty. A request for which it comes
	// out empty is not limited.
	Key      string
	Requests int
	Per      time.Duration
	// Burst is how many requests may come ahead of the rate, beyond the first.
	Burst int
	// Delay holds a burst's requests back to the rate.
	Delay bool
	// Status is 429 if zero.
	Status int
}

// ConnectionLimit bounds the requests and streams that each key has open.
// Zone, Key and Status are as in RateLimit.
type ConnectionLimit struct {
	Zone, Key string
	Max       int
	Status    int
}

// Maintenance answers 503 in place of the action.
type Maintenance struct {
	// IfExists, if set, confines maintenance to the times when this file exists.
	IfExists string
	// Page is the file to show. Empty is the error page for 503.
	Page string
	// Allow lists the clients that are served as usual.
	Allow      []netip.Prefix
	RetryAfter time.Duration
}

// HeaderEdit changes the fields with one name.
type HeaderEdit struct {
	Op   HeaderOp
	Name string
	// Value is a template. One that comes out empty adds no field.
	Value string
	// SuccessOnly skips answers with a status of 400 or more.
	SuccessOnly bool
}

// HeaderOp is the kind of a HeaderEdit.
type HeaderOp uint8

// What a HeaderEdit can do.
const (
	SetHeader HeaderOp = iota
	AddHeader
	RemoveHeader
)

// Compress encodes answers for the clients that accept it. Zero values stand
// for the defaults.
type Compress struct {
	// Encodings are "zstd" and "gzip", in order of preference.
	Encodings []string
	// Types are media types, "text/*" or "*". The default is text of all kinds.
	Types []string
	// MinLength spares answers known to be shorter.
	MinLength int64
	// Level is from 1, the fastest, to 9, the smallest.
	Level int
}

// CORS answers preflight requests and marks answers as readable by Origins.
type CORS struct {
	// Origins are like "https://app.example.com", "https://*.example.com" or "*".
	Origins []string
	// Methods and Headers, if empty, allow whatever is asked for.
	Methods, Headers []string
	Expose           []string
	Credentials      bool
	MaxAge           time.Duration
}

// ErrorPage replaces hlb's own answers with one of Statuses.
type ErrorPage struct {
	Statuses []int
	// File is read when it is needed; without it the usual answer is sent.
	File string
	// Status, if set, replaces the answer's.
	Status int
	// Intercept replaces the answers of nodes too.
	Intercept bool
}
