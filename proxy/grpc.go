package proxy

import (
	"net/http"

	"github.com/hlb/hlb/internal/message"
)

const grpcType = "application/grpc"

// The gRPC status codes that hlb's own errors become.
const (
	grpcDeadlineExceeded  = "4"
	grpcPermissionDenied  = "7"
	grpcResourceExhausted = "8"
	grpcUnimplemented     = "12"
	grpcInternal          = "13"
	grpcUnavailable       = "14"
	grpcUnauthenticated   = "16"
)

var fieldGRPC = message.TextField("Content-Type", grpcType)

// isGRPC reports whether a request is a gRPC call. gRPC-Web is not.
func isGRPC(r *message.Request) bool {
	contentType := r.Header.Get(message.ContentType)
	return r.Version >= message.HTTP2 && hasPrefixFold(contentType, grpcType) && !hasPrefixFold(contentType, grpcType+"-")
}

// failGRPC ends a gRPC call with the status that a fault amounts to, and reports
// whether that is a whole answer. The log and the metrics keep the HTTP status.
func (x *exchange) failGRPC(f *fault) bool {
	// Any answer but a gRPC one would look complete if it were ended.
	if !isGRPC(x.request) || f == faultClientLeft || x.answering && (!x.streaming || x.events.open) {
		return false
	}
	status := message.Header{message.TextField("Grpc-Status", grpcCode(f.status)), message.TextField("Grpc-Message", f.detail)}
	if x.answering {
		if stream, ok := x.stream.(interface{ AbortWith(message.Header) }); ok {
			stream.AbortWith(status)
		}
		return false
	}
	head := x.ownHead(http.StatusOK, f.reason)
	head.Header = append(append(head.Header, fieldGRPC), status...)
	if x.sendHead(head) != nil || x.out.End(nil) != nil {
		x.out.Abort()
	}
	x.entry.Status = f.status
	return true
}

func grpcCode(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return grpcUnauthenticated
	case http.StatusForbidden:
		return grpcPermissionDenied
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return grpcUnimplemented
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return grpcDeadlineExceeded
	case http.StatusRequestEntityTooLarge, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge:
		return grpcResourceExhausted
	case http.StatusMisdirectedRequest, http.StatusBadGateway, http.StatusServiceUnavailable:
		return grpcUnavailable
	default:
		return grpcInternal
	}
}
