// Package discovery finds a pool's nodes in DNS.
package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// DefaultRefresh is the default time between lookups.
const DefaultRefresh = 5 * time.Second

const (
	lookupTimeout = 10 * time.Second
	// parallelLookups bounds how many SRV targets are resolved at once.
	parallelLookups = 8
)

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

// String identifies what is asked for, whoever is asked and however often.
func (q Query) String() string {
	if q.SRV {
		return q.Name
	}
	return net.JoinHostPort(q.Name, strconv.Itoa(int(q.Port)))
}

// Record is one address that a query found.
type Record struct {
	Address netip.AddrPort
	// Host is the name that the address belongs to.
	Host string
	// Weight is an SRV record's.
	Weight uint16
	// Backup marks an SRV record whose priority is not the best.
	Backup bool
}

// Lookup returns the records in the order of their addresses. It never returns
// a part of them, or none, without an error.
func (q Query) Lookup(ctx context.Context) ([]Record, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var records []Record
	var err error
	if q.SRV {
		records, err = q.lookupSRV(ctx)
	} else {
		records, err = q.lookupHost(ctx, Record{Host: q.Name}, q.Port)
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		// The resolver's own text names the system's server, whichever it asked.
		return nil, fmt.Errorf("looking up %s: %s", dns.Name, dns.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("looking up %s: %w", q.Name, err)
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("looking up %s: no addresses", q.Name)
	}
	slices.SortStableFunc(records, func(a, b Record) int { return a.Address.Compare(b.Address) })
	return slices.CompactFunc(records, func(a, b Record) bool { return a.Address == b.Address }), nil
}

func (q Query) lookupHost(ctx context.Context, like Record, port uint16) ([]Record, error) {
	addresses, err := q.resolver().LookupNetIP(ctx, cmp.Or(q.Family, "ip"), like.Host)
	records := make([]Record, len(addresses))
	for i, address := range addresses {
		records[i] = like
		records[i].Address = netip.AddrPortFrom(address.Unmap(), port)
	}
	return records, err
}

func (q Query) lookupSRV(ctx context.Context) ([]Record, error) {
	_, targets, err := q.resolver().LookupSRV(ctx, "", "", q.Name)
	if err != nil {
		return nil, err
	}
	// The resolver shuffles them; a fixed order settles which duplicate wins.
	slices.SortFunc(targets, func(a, b *net.SRV) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Target, b.Target), cmp.Compare(a.Weight, b.Weight))
	})
	found := make([][]Record, len(targets))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookups)
	for i, t := range targets {
		if t.Target == "." { // RFC 2782: the service is not offered here
			continue
		}
		group.Go(func() (err error) {
			like := Record{Host: t.Target, Weight: t.Weight, Backup: t.Priority > targets[0].Priority}
			found[i], err = q.lookupHost(ctx, like, t.Port)
			if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
				return nil // one stale record must not freeze the rest
			}
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(found...), err
}

func (q Query) resolver() *net.Resolver {
	// Without StrictErrors, a lost A answer beside a good AAAA one would look
	// as if the IPv4 nodes had gone.
	r := &net.Resolver{PreferGo: true, StrictErrors: true}
	if q.Server != "" {
		r.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			var dialer net.Dialer
			return dialer.DialContext(ctx, network, q.Server)
		}
	}
	return r
}
