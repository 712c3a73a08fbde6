package sock

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ring is an io_uring with a single use: many transfers in one system call. None
// of them may wait, so each is over when the call returns.
type ring struct {
	fd uintptr
	// The kernel takes requests from head to tail, and adds results likewise.
	requests                 *[ringSize]ringRequest
	requestHead, requestTail *atomic.Uint32
	results                  *[2 * ringSize]ringResult
	resultHead, resultTail   *atomic.Uint32
}

const ringSize = 64

// From linux/io_uring.h.
const (
	ringSubmitAll      = 1 << 7
	ringRequestsOffset = 0x10000000
	ringGetEvents      = 1
)

var ringOps = [...]uint8{sending: 26, receiving: 27}

type ringParams struct {
	_, _, flags uint32
	_           [7]uint32
	// Where things are in the shared memory.
	requestHead, requestTail, _, _, _, _, order uint32
	_                                           [3]uint32
	resultHead, resultTail, _, _, _, results    uint32
	_                                           [4]uint32
}

// ringRequest is written field by field, so that the blanks stay zero.
type ringRequest struct {
	op            uint8
	_             [3]uint8
	fd            int32
	_, address    uint64
	length, flags uint32
	tag           uint64
	_             [3]uint64
}

type ringResult struct {
	tag      uint64
	moved, _ int32 // or minus an errno
}

// newRing returns nil where io_uring is older than Linux 5.18 or, as in most
// containers, forbidden.
func newRing() *ring {
	params := ringParams{flags: ringSubmitAll}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, ringSize, uintptr(unsafe.Pointer(&params)), 0)
	if errno != 0 {
		return nil
	}
	r := &ring{fd: fd}
	shared, sharedErr := unix.Mmap(int(fd), 0, int(params.order)+4*ringSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	requests, err := unix.Mmap(int(fd), ringRequestsOffset, int(unsafe.Sizeof(*r.requests)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if sharedErr != nil || err != nil {
		closeSocket(int(fd))
		return nil
	}
	word := func(offset uint32) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&shared[offset])) }
	r.requestHead, r.requestTail = word(params.requestHead), word(params.requestTail)
	r.resultHead, r.resultTail = word(params.resultHead), word(params.resultTail)
	r.requests = (*[ringSize]ringRequest)(unsafe.Pointer(&requests[0]))
	r.results = (*[2 * ringSize]ringResult)(unsafe.Pointer(&shared[params.results]))
	for slot := range uint32(ringSize) {
		word(params.order + 4*slot).Store(slot)
	}
	return r
}

// submit makes the first transfers, and returns how many that was.
func (r *ring) submit(way direction, transfers []transfer) (tried int) {
	transfers, first := transfers[:min(len(transfers), ringSize)], r.requestHead.Load()
	for i := range transfers {
		t, request := &transfers[i], &r.requests[(first+uint32(i))%ringSize]
		request.op, request.flags = ringOps[way], unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL
		request.fd, request.tag = int32(t.conn.fd), uint64(i)
		request.address, request.length = uint64(uintptr(unsafe.Pointer(&t.bytes[0]))), uint32(len(t.bytes))
	}
	r.requestTail.Store(first + uint32(len(transfers)))
	_, _, _ = unix.RawSyscall6(unix.SYS_IO_URING_ENTER, r.fd, uintptr(len(transfers)), 0, 0, 0, 0)
	// What the kernel had no memory to take is withdrawn.
	tried = int(r.requestHead.Load() - first)
	r.requestTail.Store(first + uint32(tried))

	head := r.resultHead.Load()
	for int(r.resultTail.Load()-head) < tried { // The interface does not promise that they are in.
		_, _, _ = unix.Syscall6(unix.SYS_IO_URING_ENTER, r.fd, 0, uintptr(tried), ringGetEvents, 0, 0)
	}
	for i := range uint32(tried) {
		result := r.results[(head+i)%(2*ringSize)]
		t := &transfers[result.tag]
		t.moved, t.errno = int(max(result.moved, 0)), unix.Errno(max(-result.moved, 0))
	}
	r.resultHead.Store(head + uint32(tried))
	return tried
}
