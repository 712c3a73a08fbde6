// Package dnstest is a DNS server on loopback, for tests.
package dnstest

import (
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// Server answers from the records it was last given.
type Server struct {
	// Address is its host and UDP port.
	Address string

	t       testing.TB
	mu      sync.Mutex
	records []dns.RR
	broken  uint16
}

// Start runs a server until the test ends. Records are lines of a zone file.
func Start(t testing.TB, records ...string) *Server {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Address: conn.LocalAddr().String(), t: t}
	s.Set(records...)
	var serving sync.WaitGroup
	serving.Go(func() { _ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(s.answer)) })
	t.Cleanup(func() {
		conn.Close()
		serving.Wait()
	})
	return s
}

// Set replaces the records, and mends what Break broke.
func (s *Server) Set(records ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records, s.broken = nil, dns.TypeNone
	for _, line := range records {
		record, err := dns.NewRR(line)
		if err != nil {
			s.t.Fatal(err)
		}
		s.records = append(s.records, record)
	}
}

// Break answers SERVFAIL to questions of a type, such as "A".
func (s *Server) Break(recordType string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = dns.StringToType[recordType]
}

func (s *Server) answer(w dns.ResponseWriter, request *dns.Msg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	question := request.Question[0]
	reply := new(dns.Msg).SetRcode(request, dns.RcodeNameError)
	reply.Authoritative = true
	for _, record := range s.records {
		if strings.EqualFold(record.Header().Name, question.Name) {
			reply.Rcode = dns.RcodeSuccess
			if record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, record)
			}
		}
	}
	if question.Qtype == s.broken {
		reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
	}
	_ = w.WriteMsg(reply)
}
