package htpasswd

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
)

// The crypt(3) schemes "$1$", which Apache calls "$apr1$", "$5$" and "$6$".
// Each step is fixed by the hashes that exist, however odd it looks.

var md5Order = []int{0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 4, 10, 5, 11}

func md5Crypt(password, magic, salt []byte) []byte {
	h := md5.New()
	alternate := digest(h, password, salt, password)
	input := [][]byte{password, magic, salt, repeatTo(alternate, len(password))}
	for n := len(password); n > 0; n >>= 1 {
		if n&1 == 1 {
			input = append(input, []byte{0})
		} else {
			input = append(input, password[:1])
		}
	}
	return encode(stretch(h, digest(h, input...), password, salt, 1000), md5Order)
}

type shaCrypt struct {
	new   func() hash.Hash
	order []int
}

var (
	sha256Crypt = shaCrypt{sha256.New, []int{
		0, 10, 20, 21, 1, 11, 12, 22, 2, 3, 13, 23, 24, 4, 14, 15, 25, 5, 6, 16, 26, 27, 7, 17, 18, 28, 8, 9, 19, 29, 31, 30,
	}}
	sha512Crypt = shaCrypt{sha512.New, []int{
		0, 21, 42, 22, 43, 1, 44, 2, 23, 3, 24, 45, 25, 46, 4, 47, 5, 26, 6, 27, 48, 28, 49, 7, 50, 8, 29, 9, 30, 51, 31, 52, 10,
		53, 11, 32, 12, 33, 54, 34, 55, 13, 56, 14, 35, 15, 36, 57, 37, 58, 16, 59, 17, 38, 18, 39, 60, 40, 61, 19, 62, 20, 41, 63,
	}}
)

func (c shaCrypt) sum(password, salt []byte, rounds int) []byte {
	h := c.new()
	alternate := digest(h, password, salt, password)
	input := [][]byte{password, salt, repeatTo(alternate, len(password))}
	for n := len(password); n > 0; n >>= 1 {
		if n&1 == 1 {
			input = append(input, alternate)
		} else {
			input = append(input, password)
		}
	}
	sum := digest(h, input...)
	password = repeatTo(digest(h, bytes.Repeat(password, len(password))), len(password))
	salt = repeatTo(digest(h, bytes.Repeat(salt, 16+int(sum[0]))), len(salt))
	return encode(stretch(h, sum, password, salt, rounds), c.order)
}

func stretch(h hash.Hash, sum, password, salt []byte, rounds int) []byte {
	for round := range rounds {
		first, last := sum, password
		if round%2 == 1 {
			first, last = last, first
		}
		h.Reset()
		h.Write(first)
		if round%3 != 0 {
			h.Write(salt)
		}
		if round%7 != 0 {
			h.Write(password)
		}
		h.Write(last)
		sum = h.Sum(sum[:0])
	}
	return sum
}

func digest(h hash.Hash, pieces ...[]byte) []byte {
	h.Reset()
	for _, piece := range pieces {
		h.Write(piece)
	}
	return h.Sum(nil)
}

func repeatTo(b []byte, length int) []byte { return bytes.Repeat(b, length/len(b)+1)[:length] }

// encode writes the bytes of sum in a scheme's order, three at a time, in
// crypt's base 64 with the low bits first.
func encode(sum []byte, order []int) []byte {
	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	var text []byte
	for ; len(order) > 0; order = order[min(3, len(order)):] {
		group, bits := order[:min(3, len(order))], 0
		for _, i := range group {
			bits = bits<<8 | int(sum[i])
		}
		for range len(group) + 1 {
			text, bits = append(text, alphabet[bits&63]), bits>>6
		}
	}
	return text
}
