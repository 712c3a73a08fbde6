package websocket

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

func appendFrame(dst []byte, first byte, size int, masked bool) []byte {
	second := len(dst) + 1
	switch {
	case size < 126:
		dst = append(dst, first, byte(size))
	case size < 1<<16:
		dst = binary.BigEndian.AppendUint16(append(dst, first, 126), uint16(size))
	default:
		dst = binary.BigEndian.AppendUint64(append(dst, first, 127), uint64(size))
	}
	if masked {
		dst[second] |= maskBit
		size += 4
	}
	return append(dst, make([]byte, size)...)
}

func TestFinishMessageStopsAtTheNextBoundary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{0, 1, 125, 126, 300, 1<<16 - 1, 1 << 16}
	for range 300 {
		var stream []byte
		boundaries := []int{0}
		for range 4 {
			for opcode, fragments := byte(2), 1+random.IntN(3); fragments > 0; opcode, fragments = 0, fragments-1 {
				if opcode == 0 {
					stream = appendFrame(stream, finalBit|9, 2, false) // a ping inside the message
				}
				if fragments == 1 {
					opcode |= finalBit
				}
				stream = appendFrame(stream, opcode, sizes[random.IntN(len(sizes))], random.IntN(2) == 0)
			}
			boundaries = append(boundaries, len(stream))
		}
		next := 1 + random.IntN(4)
		from := min(boundaries[next-1]+1+random.IntN(1+random.IntN(400)), boundaries[next])
		var f Frames
		f.Follow(stream[:from])
		if got := from + f.FinishMessage(stream[from:]); got != boundaries[next] || f.Closed() {
			t.Fatalf("from %d: stopped at %d, want %d", from, got, boundaries[next])
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte(CloseRestart), uint8(1))
	f.Add(appendFrame(nil, 1, 200, true), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, split uint8) {
		var whole, parts Frames
		whole.Follow(stream)
		at := min(int(split), len(stream))
		parts.Follow(stream[:at])
		at += parts.FinishMessage(stream[at:])
		if parts.Follow(stream[at:]); parts != whole {
			t.Fatalf("whole %+v, in parts %+v", whole, parts)
		}
	})
}
