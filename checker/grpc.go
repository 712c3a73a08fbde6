package checker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
)

// The request and the response of grpc.health.v1 have one field each: the
// service's name, and its serving status.
const (
	grpcCheckPath = "/grpc.health.v1.Health/Check"
	grpcField     = 1
	grpcServing   = 1
	// A message follows a compression flag and its length.
	grpcPrefixLen = 5

	grpcOK            = "0"
	grpcNotFound      = "5"
	grpcUnimplemented = "12"
)

var servingStatusNames = map[uint64]string{0: "UNKNOWN", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}

func (p *Prober) checkGRPC(ctx context.Context, r *Result) error {
	message := protowire.AppendString(protowire.AppendTag(nil, grpcField, protowire.BytesType), p.probe.Service)
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	header := http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	a, err := p.fetch(ctx, http.MethodPost, grpcCheckPath, header, bytes.NewReader(frame), r)
	if err != nil {
		return err
	}
	r.Outcome = Failed
	code := cmp.Or(a.trailer.Get("Grpc-Status"), a.header.Get("Grpc-Status"))
	status, readable := servingStatus(a.body)
	switch {
	case code == "":
		r.Cause = fmt.Sprintf("HTTP %d with no gRPC status", r.Status)
	case code == grpcUnimplemented:
		r.Cause, r.Hint = "gRPC status UNIMPLEMENTED", "register the grpc.health.v1.Health service in the application"
	case code == grpcNotFound:
		r.Cause, r.Hint = "gRPC status NOT_FOUND", "set `service` to a name that the health service knows"
	case code != grpcOK:
		r.Cause = "gRPC status " + code + " " + cmp.Or(a.trailer.Get("Grpc-Message"), a.header.Get("Grpc-Message"))
	case !readable:
		r.Cause = "the gRPC health answer is malformed"
	case status != grpcServing:
		r.Cause = "gRPC health is " + cmp.Or(servingStatusNames[status], "not SERVING")
	default:
		r.Outcome = Passed
	}
	return nil
}

// servingStatus reads a framed HealthCheckResponse.
func servingStatus(frame []byte) (status uint64, ok bool) {
	if len(frame) < grpcPrefixLen || frame[0] != 0 || int(binary.BigEndian.Uint32(frame[1:])) != len(frame)-grpcPrefixLen {
		return 0, false
	}
	for message := frame[grpcPrefixLen:]; len(message) > 0; {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return 0, false
		}
		if number == grpcField && kind == protowire.VarintType {
			_, _, tagSize := protowire.ConsumeTag(message)
			status, _ = protowire.ConsumeVarint(message[tagSize:])
		}
		message = message[size:]
	}
	return status, true
}
