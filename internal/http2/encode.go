package http2

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/net/http2/hpack"

	"github.com/hlb/hlb/internal/message"
)

// Messages are encoded with HPACK's static table and plain literals only
// (RFC 7541 6.2.2). That costs some bytes, and in return needs no lock, no
// memory per connection and hardly any time, and no secret can be inferred
// from the size of a block.

// Places in the static table (RFC 7541 appendix A).
const (
	indexAuthority     = 1
	indexMethod        = 2
	indexPath          = 4
	indexHTTP          = 6
	indexHTTPS         = 7
	indexStatus        = 8
	indexFirstRegular  = 15
	indexAuthorization = 23
	indexContentLength = 28
	indexCookie        = 32
	indexLast          = 61
)

// The first bits of a representation (RFC 7541 6).
const (
	indexedField    = 0x80
	indexingLiteral = 0x40
	tableSizeUpdate = 0x20
	huffmanCoded    = 0x80 // of a string
)

type staticName struct {
	name  string
	index int
}

// staticByLength holds the static table's regular names by their length.
var staticByLength = func() (table [28][]staticName) {
	decoder := hpack.NewDecoder(0, nil)
	for index := indexFirstRegular; index <= indexLast; index++ {
		fields, _ := decoder.DecodeFull([]byte{indexedField | byte(index)})
		name := fields[0].Name
		table[len(name)] = append(table[len(name)], staticName{name, index})
	}
	return table
}()

// staticIndex returns a name's place in the static table, or 0.
func staticIndex(name []byte) int {
	if len(name) < len(staticByLength) {
		for _, static := range staticByLength[len(name)] {
			if name[0]|0x20 == static.name[0] && message.EqualFold(name, static.name) {
				return static.index
			}
		}
	}
	return 0
}

// teTrailers is the one field about a hop that HTTP/2 has. gRPC requires it.
var teTrailers = []byte("\x00\x02te\x08trailers")

func appendRequest(block []byte, r *message.Request, secure bool) []byte {
	scheme := byte(indexHTTP)
	if secure {
		scheme = indexHTTPS
	}
	block = appendString(append(block, indexMethod), r.Method)
	block = appendString(append(block, indexedField|scheme, indexAuthority), r.Host)
	block = appendString(append(block, indexPath), r.Target)
	if r.Length != message.UnknownLength && r.Header.Get(message.ContentLength) != nil {
		block = appendNumberField(block, indexContentLength, r.Length)
	}
	return appendFields(block, r.Header)
}

func appendResponse(block []byte, r *message.Response) []byte {
	if r.Status == 200 {
		block = append(block, indexedField|indexStatus)
	} else {
		block = appendNumberField(block, indexStatus, int64(r.Status))
	}
	if r.StatesLength() {
		block = appendNumberField(block, indexContentLength, r.Length)
	}
	return appendFields(block, r.Header)
}

func appendFields(block []byte, header message.Header) []byte {
	for i := range header {
		field := &header[i]
		if field.Kind.HopByHop() || field.Kind == message.ContentLength || field.Kind == message.Host {
			continue
		}
		index := staticIndex(field.Name)
		block = appendInteger(block, 4, index)
		if index == 0 {
			block = message.AppendLower(appendInteger(block, 7, len(field.Name)), field.Name)
		}
		block = appendString(block, field.Value)
	}
	return block
}

func appendString(block, s []byte) []byte { return append(appendInteger(block, 7, len(s)), s...) }

func appendNumberField(block []byte, index int, value int64) []byte {
	block = append(appendInteger(block, 4, index), 0)
	start := len(block)
	block = strconv.AppendInt(block, value, 10)
	block[start-1] = byte(len(block) - start)
	return block
}

// appendInteger appends n with a prefix of so many bits (RFC 7541 5.1).
func appendInteger(block []byte, bits, n int) []byte {
	full := 1<<bits - 1
	if n < full {
		return append(block, byte(n))
	}
	return binary.AppendUvarint(append(block, byte(full)), uint64(n-full))
}
