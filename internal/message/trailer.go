package message

import "slices"

// AsTrailer deletes, in place, the fields that hlb acts on in a head. A server
// that merges trailers into the head must not find them (RFC 9110 6.5.1).
func (h Header) AsTrailer() Header {
	return slices.DeleteFunc(h, func(f Field) bool { return f.Kind != Other })
}
