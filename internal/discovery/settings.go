// Package discovery finds a pool's nodes in DNS.
package discovery

import "time"

// DefaultRefresh is the default time between lookups.
const DefaultRefresh = 5 * time.Second

// Query is a name whose records are nodes.
type Query struct {
	Name string
	// SRV takes hosts, ports, weights and priorities from SRV records.
	// Otherwise each A and AAAA record is a node on Port.
	SRV  bool
	Port uint16
	// Family is "ip4" or "ip6" to use only those addresses, or empty for both.
	Family string
	// Server is the host and port of a DNS server to ask instead of the system's.
	Server  string
	Refresh time.Duration
}
