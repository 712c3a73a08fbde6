package message

// Kind identifies the fields that hlb acts on, so that a name is compared
// once, when it is parsed.
type Kind uint8

// The kinds of field. Those from Connection on concern a single hop.
const (
	Other Kind = iota
	Accept
	AcceptEncoding
	Authorization
	ContentEncoding
	ContentLength
	ContentType
	Cookie
	Date
	Expect
	Host
	Location
	MaxForwards
	Referer
	RequestID
	TraceParent
	UserAgent
	ForwardedFor
	ForwardedHost
	ForwardedProto
	// Forwarding is any other field in which a proxy describes its client.
	Forwarding
	// Lookalike is a forwarding field or a request id spelled with
	// underscores or dots, which CGI-style servers cannot tell from the real one.
	Lookalike

	Connection
	KeepAlive
	TE
	TransferEncoding
	Upgrade
	// Hop is any other field that must not travel further.
	Hop
)

// HopByHop reports whether the field ends at the next hop (RFC 9110 7.6.1).
func (k Kind) HopByHop() bool { return k >= Connection }

// DescribesClient reports whether only a trusted proxy may set the field.
func (k Kind) DescribesClient() bool { return ForwardedFor <= k && k <= Lookalike }

type knownName struct {
	name string
	kind Kind
}

// knownByLength holds the known names, in lower case, by their length.
var knownByLength = func() (table [20][]knownName) {
	for _, known := range []knownName{
		{"accept", Accept},
		{"accept-encoding", AcceptEncoding},
		{"authorization", Authorization},
		{"connection", Connection},
		{"content-encoding", ContentEncoding},
		{"content-length", ContentLength},
		{"content-type", ContentType},
		{"cookie", Cookie},
		{"date", Date},
		{"expect", Expect},
		{"forwarded", Forwarding},
		{"host", Host},
		{"http2-settings", Hop},
		{"keep-alive", KeepAlive},
		{"location", Location},
		{"max-forwards", MaxForwards},
		{"proxy-connection", Hop},
		{"referer", Referer},
		{"te", TE},
		{"traceparent", TraceParent},
		{"transfer-encoding", TransferEncoding},
		{"upgrade", Upgrade},
		{"user-agent", UserAgent},
		{"x-forwarded-for", ForwardedFor},
		{"x-forwarded-host", ForwardedHost},
		{"x-forwarded-proto", ForwardedProto},
		{"x-real-ip", Forwarding},
		{"x-request-id", RequestID},
	} {
		table[len(known.name)] = append(table[len(known.name)], known)
	}
	return table
}()

// KindOf returns the kind of a field name in any letter case.
func KindOf[S []byte | string](name S) Kind {
	if len(name) < len(knownByLength) {
		for _, known := range knownByLength[len(name)] {
			if lower[name[0]] == known.name[0] && EqualFold(name, known.name) {
				return known.kind
			}
		}
	}
	if len(name) < len("x-real-ip") || lower[name[0]] != 'x' {
		return Other
	}
	const family = "x-forwarded-"
	prefix := name[:min(len(name), len(family))]
	switch {
	case Resembles(name, "x-real-ip"), Resembles(name, "x-request-id"):
		return Lookalike
	case !Resembles(prefix, family):
		return Other
	}
	for i := range len(name) {
		if name[i] != '-' && cgi[name[i]] == '_' {
			return Lookalike
		}
	}
	return Forwarding
}

// Resembles reports whether two field names are the same to a CGI-style server,
// which would take a client's Remote_User or Remote.User for Remote-User.
func Resembles[S []byte | string](name S, other string) bool {
	if len(name) != len(other) {
		return false
	}
	for i := range len(other) {
		if cgi[name[i]] != cgi[other[i]] {
			return false
		}
	}
	return true
}

// cgi maps letters to lower case, and all else but digits to an underscore.
var cgi = func() (table [256]byte) {
	for c, kept := range alphanumericAnd("") {
		if table[c] = '_'; kept {
			table[c] = lower[c]
		}
	}
	return table
}()
