package checker

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"unicode"
)

// maxText bounds, in characters, each text that may quote a node.
const maxText = 200

// OwnFault reports whether err comes from this process's or this machine's
// shortage of descriptors, ports or memory, and so says nothing of the peer.
func OwnFault(err error) bool {
	for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC} {
		if errors.Is(err, errno) {
			return true
		}
		// The resolver keeps only the text of what went wrong.
		if dns, ok := errors.AsType[*net.DNSError](err); ok && strings.HasSuffix(dns.Err, errno.Error()) {
			return true
		}
	}
	return false
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout() && !errors.Is(err, syscall.EAGAIN)
}

// classify puts into words why a probe got no answer.
func classify(err error) (o Outcome, cause, hint string) {
	if OwnFault(err) {
		return Skipped, "hlb could not probe: " + err.Error(), ""
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return Unreachable, "cannot resolve " + dns.Name + ": " + dns.Err, ""
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return Unreachable, bad.Err.Error(), "check the server name and the CA that the certificate is verified against"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return Unreachable, "the answer is not TLS", "the port seems to speak cleartext"
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return Unreachable, "connection refused", "if the application is running, check its address, or set `port` for a separate health port"
	case errors.Is(err, syscall.ENOENT):
		return Unreachable, "the socket does not exist", ""
	case errors.Is(err, syscall.EACCES):
		return Unreachable, "permission denied", "hlb's user needs write access to the socket"
	case errors.Is(err, syscall.EAGAIN):
		// A Unix socket says at once what TCP says by silence.
		return TimedOut, "the socket's backlog is full", ""
	case errors.Is(err, syscall.EHOSTUNREACH):
		return TimedOut, "no route to host", ""
	case errors.Is(err, syscall.ECONNRESET):
		return Unreachable, "connection reset", ""
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return Unreachable, "connection closed before a full answer", ""
	default:
		return Unreachable, err.Error(), ""
	}
}

// plain makes a node's words safe to print on one line of a terminal.
func plain(text string) string {
	var b strings.Builder
	count := 0
	for _, r := range text {
		if count++; count > maxText {
			b.WriteRune('…')
			break
		}
		if !unicode.IsPrint(r) {
			r = ' '
		}
		b.WriteRune(r)
	}
	return b.String()
}
