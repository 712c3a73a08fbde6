package message

import "net/http"

// FromStd returns the fields of a net/http header, which has lost the order
// among different names.
func FromStd(std http.Header) Header {
	size := 0
	for name, values := range std {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	h, text := make(Header, 0, len(std)), make([]byte, size)
	keep := func(s string) (kept []byte) {
		n := copy(text, s)
		kept, text = text[:n:n], text[n:]
		return kept
	}
	for name, values := range std {
		for _, value := range values {
			h = append(h, NewField(keep(name), TrimSpace(keep(value))))
		}
	}
	return h
}

// AddToStd adds to std the fields that are neither HopByHop nor Content-Length,
// with a prefix to each name.
func (h Header) AddToStd(std http.Header, prefix string) {
	for _, field := range h {
		if !field.Kind.HopByHop() && field.Kind != ContentLength {
			name := prefix + http.CanonicalHeaderKey(string(field.Name))
			std[name] = append(std[name], string(field.Value))
		}
	}
}
