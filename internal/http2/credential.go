package http2

import (
	"crypto/subtle"
	"encoding/binary"

	"golang.org/x/net/http2/hpack"
)

// Many clients keep Authorization, and a large cookie, out of HPACK's table
// (RFC 7541 7.1.3), and send the same Huffman code with each request. Decoding
// one token is a fifth of a request's cost, so a connection remembers the last.
// That shows in no block's size, and only a guess of the whole value matches.

// Shorter codes are not worth remembering, and longer ones not worth the memory.
const minCredential, maxCredential = 128, 4 << 10

// credential is a field's last value, and its code.
type credential struct {
	code  []byte
	value string
}

type credentials struct{ authorization, cookie credential }

// recall returns the field of a literal for which isCredential holds.
func (c *credentials) recall(r representation) (hpack.HeaderField, error) {
	name, last := "authorization", &c.authorization
	if r.index == indexCookie {
		name, last = "cookie", &c.cookie
	}
	// A connection from another proxy carries the secrets of many.
	if subtle.ConstantTimeCompare(last.code, r.value) == 0 {
		value, err := hpack.HuffmanDecodeToString(r.value)
		if err != nil {
			return hpack.HeaderField{}, err
		}
		*last = credential{append(last.code[:0], r.value...), value}
	}
	return hpack.HeaderField{Name: name, Value: last.value}, nil
}

// cutCredential splits a block around its next credential. Without one, before
// is the whole block, faults and all. The decoder must see a block's first field,
// since it allows a size update only before that.
func cutCredential(block []byte, begun bool) (before []byte, _ representation, after []byte, found bool) {
	for rest := block; len(rest) > minCredential; {
		r, next := cutRepresentation(rest)
		if r.isCredential() && begun {
			return block[:len(block)-len(rest)], r, next, true
		}
		rest, begun = next, true
	}
	return block, representation{}, nil, false
}

// representation is the outline of one item in a block (RFC 7541 6).
type representation struct {
	first   byte
	index   uint64
	value   []byte
	huffman bool
}

// isCredential holds only for what neither reads nor changes the dynamic table.
func (r representation) isCredential() bool {
	return r.first < tableSizeUpdate && (r.index == indexAuthorization || r.index == indexCookie) &&
		r.huffman && minCredential <= len(r.value) && len(r.value) <= maxCredential
}

// cutRepresentation, like the two below it, leaves no rest after a fault.
func cutRepresentation(block []byte) (r representation, rest []byte) {
	bits, literal := 4, true
	switch r.first = block[0]; {
	case r.first >= indexedField:
		bits, literal = 7, false
	case r.first >= indexingLiteral:
		bits = 6
	case r.first >= tableSizeUpdate:
		bits, literal = 5, false
	}
	if r.index, rest = cutInteger(block, bits); !literal {
		return r, rest
	}
	if r.index == 0 {
		_, _, rest = cutString(rest)
	}
	r.value, r.huffman, rest = cutString(rest)
	return r, rest
}

func cutString(block []byte) (text []byte, huffman bool, rest []byte) {
	n, rest := cutInteger(block, 7)
	if n > uint64(len(rest)) || len(block) == 0 {
		return nil, false, nil
	}
	return rest[:n], block[0]&huffmanCoded != 0, rest[n:]
}

// cutInteger undoes appendInteger. It takes a number of over 21 bits for a fault.
func cutInteger(block []byte, bits int) (n uint64, rest []byte) {
	if len(block) == 0 {
		return 0, nil
	}
	full := byte(1<<bits - 1)
	if prefix := block[0] & full; prefix < full {
		return uint64(prefix), block[1:]
	}
	n, size := binary.Uvarint(block[1:min(len(block), 4)])
	if size <= 0 {
		return 0, nil
	}
	return n + uint64(full), block[1+size:]
}
