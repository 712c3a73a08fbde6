package proxy

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/netip"
	"strconv"

	"github.com/hlb/hlb/internal/message"
)

// maxRequestID bounds an id that is taken over from the client.
const maxRequestID = 128

// identify settles the request's id and who its client is.
func (x *exchange) identify() {
	x.clientAddr, x.entry.Client = x.client.peer, x.client.peerText
	if proxies := x.table.clients.TrustedProxies; listed(proxies, x.client.peer) {
		x.trusted = true
		x.clientAddr = originalClient(x.request.Header, x.client.peer, proxies)
		x.entry.Client = x.keep(x.clientAddr.AppendTo(x.text))
	}
	if id := x.request.Header.Get(message.RequestID); len(id) <= maxRequestID && message.ValidToken(id) {
		x.entry.RequestID = id
		return
	}
	var random [16]byte
	binary.LittleEndian.PutUint64(random[:], rand.Uint64())
	binary.LittleEndian.PutUint64(random[8:], rand.Uint64())
	x.entry.RequestID = x.keep(hex.AppendEncode(x.text, random[:]))
}

// originalClient returns the last address in X-Forwarded-For that is not a
// trusted proxy's. What stands before it is only that client's own claim.
func originalClient(header message.Header, peer netip.Addr, proxies []netip.Prefix) netip.Addr {
	var client netip.Addr
	for hop := range header.Tokens(message.ForwardedFor) {
		address, err := netip.ParseAddr(string(hop))
		if err != nil {
			withPort, _ := netip.ParseAddrPort(string(hop))
			address = withPort.Addr()
		}
		if address = address.Unmap().WithZone(""); !client.IsValid() || !listed(proxies, address) {
			client = address
		}
	}
	if !client.IsValid() {
		return peer
	}
	return client
}

// scheme is the one that the original client used.
func (x *exchange) scheme() []byte {
	secure := x.client.secure
	if x.trusted {
		for claim := range x.request.Header.Tokens(message.ForwardedProto) {
			secure = message.EqualFold(claim, "https")
			break
		}
	}
	if secure {
		return schemeHTTPS
	}
	return schemeHTTP
}

var (
	schemeHTTP, schemeHTTPS = []byte("http"), []byte("https")

	nameForwardedFor   = []byte("X-Forwarded-For")
	nameForwardedHost  = []byte("X-Forwarded-Host")
	nameForwardedProto = []byte("X-Forwarded-Proto")
	nameRealIP         = []byte("X-Real-IP")
	nameRequestID      = []byte("X-Request-Id")

	viaFields = [...]message.Field{
		message.HTTP10: message.TextField("Via", "1.0 hlb"),
		message.HTTP11: message.TextField("Via", "1.1 hlb"),
		message.HTTP2:  message.TextField("Via", "2 hlb"),
		message.HTTP3:  message.TextField("Via", "3 hlb"),
	}
)

// prepareOutgoing makes x.outgoing: the request as it came, less what concerns
// only this hop, plus what the node cannot see for itself.
func (x *exchange) prepareOutgoing() {
	request, header := x.request, x.outgoing.Header[:0]
	forwardedHost := request.Host
	for i := range request.Header {
		switch field := &request.Header[i]; {
		case field.Kind.HopByHop(), field.Kind == message.RequestID:
		case field.Kind == message.Expect && message.EqualFold(field.Value, expectContinue):
		case field.Kind == message.MaxForwards:
			header = append(header, x.countForward(*field))
		case !field.Kind.DescribesClient():
			header = append(header, *field)
		case !x.trusted:
		case field.Kind == message.ForwardedHost:
			forwardedHost = field.Value
		case field.Kind == message.Forwarding && !message.EqualFold(field.Name, nameRealIP):
			header = append(header, *field)
		}
	}
	header = append(header,
		viaFields[request.Version],
		message.Field{Name: nameForwardedFor, Value: x.forwardedFor(), Kind: message.ForwardedFor},
		message.Field{Name: nameForwardedProto, Value: x.scheme(), Kind: message.ForwardedProto},
		message.Field{Name: nameForwardedHost, Value: forwardedHost, Kind: message.ForwardedHost},
		message.Field{Name: nameRealIP, Value: x.entry.Client, Kind: message.Forwarding},
		message.Field{Name: nameRequestID, Value: x.entry.RequestID, Kind: message.RequestID})
	x.outgoing = *request
	x.outgoing.Header = header
}

func (x *exchange) forwardedFor() []byte {
	if !x.trusted {
		return x.client.peerText
	}
	text := x.text
	for hop := range x.request.Header.Tokens(message.ForwardedFor) {
		text = append(append(text, hop...), ", "...)
	}
	return x.keep(append(text, x.client.peerText...))
}

// forwardsLeft returns the Max-Forwards of a request that it governs
// (RFC 9110 7.6.2).
func (x *exchange) forwardsLeft() (left int64, governed bool) {
	if method := x.request.Method; string(method) != "OPTIONS" && string(method) != "TRACE" {
		return 0, false
	}
	return message.ParseLength(x.request.Header.Get(message.MaxForwards))
}

// addressedToProxy reports whether the request asks about hlb itself.
func (x *exchange) addressedToProxy() bool {
	left, governed := x.forwardsLeft()
	return governed && left == 0 || x.request.Target[0] == '*'
}

func (x *exchange) countForward(field message.Field) message.Field {
	if left, governed := x.forwardsLeft(); governed && left > 0 {
		field.Value = x.keep(strconv.AppendInt(x.text, left-1, 10))
	}
	return field
}
