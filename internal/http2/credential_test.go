package http2

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"
)

// decodesLikeTheLibrary gives blocks, in order, to a connection's input and to a
// bare decoder, and returns whether a credential was remembered.
func decodesLikeTheLibrary(t *testing.T, blocks ...[]byte) (remembered bool) {
	t.Helper()
	var in input
	in.init()
	reference := hpack.NewDecoder(headerTableSize, nil)
	for _, block := range blocks {
		var got, want section
		err := in.decode(block, &got)
		fields, wantErr := reference.DecodeFull(block)
		want.reset()
		for i := 0; i < len(fields) && want.fault == nil; i++ {
			want.add(fields[i])
		}
		// Once a head is refused, the rest of it is not looked at closely.
		if (err != nil) != (wantErr != nil) && got.fault == nil {
			t.Fatalf("%x: got %v, want %v", block, err, wantErr)
		}
		if err != nil || wantErr != nil {
			break
		}
		if !bytes.Equal(got.text, want.text) || got.fields != want.fields || !slices.Equal(got.crumbs, want.crumbs) {
			t.Fatalf("%x: got %q, want %q", block, got.text, want.text)
		}
	}
	return in.credentials.authorization.value != "" || in.credentials.cookie.value != ""
}

// someBlocks are a client's, whose tokens repeat, change, and differ in one place.
func someBlocks(random *rand.Rand, n int) (blocks [][]byte) {
	token := strings.Repeat("eyJh9_Zk", 30)
	names := []string{"authorization", "cookie", "accept", "x-token"}
	values := []string{"", "short", token, token + "a", token + "b", "b" + token, strings.Repeat(token, 30), strings.Repeat("\xff", 200)}
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for range n {
		if random.IntN(8) == 0 {
			encoder.SetMaxDynamicTableSize(random.Uint32N(headerTableSize))
		}
		for range random.IntN(6) {
			name, value := names[random.IntN(len(names))], values[random.IntN(len(values))]
			_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: random.IntN(2) == 0})
		}
		blocks = append(blocks, bytes.Clone(block.Bytes()))
		block.Reset()
	}
	return blocks
}

func TestRememberingCredentialsChangesNoField(t *testing.T) {
	random, remembered := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		blocks := someBlocks(random, 10)
		if decodesLikeTheLibrary(t, blocks...) {
			remembered++
		}
		if block := blocks[random.IntN(len(blocks))]; len(block) > 0 {
			block[random.IntN(len(block))] ^= 1 << random.IntN(8)
			decodesLikeTheLibrary(t, blocks...)
		}
	}
	if remembered < 100 {
		t.Errorf("only %d connections remembered anything", remembered)
	}
}

func TestCredentialsAreRememberedSideBySide(t *testing.T) {
	var block bytes.Buffer
	encoder, token := hpack.NewEncoder(&block), strings.Repeat("eyJh9_Zk", 100)
	for _, name := range []string{"accept", "cookie", "authorization"} {
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: token, Sensitive: true})
	}
	var in input
	in.init()
	err := in.decode(block.Bytes(), new(section))
	if got := in.credentials; err != nil || got.cookie.value != token || got.authorization.value != token {
		t.Errorf("it remembers %q and %q (%v)", got.cookie.value, got.authorization.value, err)
	}
}

func FuzzCredentials(f *testing.F) {
	for pair := range slices.Chunk(someBlocks(rand.New(rand.NewPCG(3, 4)), 40), 2) {
		f.Add(pair[0], pair[1])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) { decodesLikeTheLibrary(t, first, second, first) })
}
