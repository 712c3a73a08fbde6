package proxy

import "time"

// Site is a set of host names and the routes that serve them.
type Site struct {
	// Names are in lower case. The first one identifies the site.
	Names []string
	// Secure sites are served on the TLS listeners, and redirected to from
	// the cleartext ones.
	Secure bool
	Routes []Route
}

// Route says what happens to the requests that match it.
type Route struct {
	Path string
	Pool string

	// Timeout bounds silence, from the client or from the node.
	Timeout time.Duration
	// BodyLimit bounds a request's body in bytes. Zero is no limit.
	BodyLimit int64
	// BufferRequests collects each body whole before a node is chosen, and
	// BufferResponses takes each answer off the node as fast as it comes.
	BufferRequests, BufferResponses bool
}
