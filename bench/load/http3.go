package load

import (
	"context"
	"sync"

	"github.com/quic-go/quic-go/http3"
)

// HTTP3 makes clients that repeat the request over HTTP/3, with so many of
// them on each connection. Closing one closes its neighbours.
func HTTP3(t Target, r Request, streams int) Dialer {
	var mu sync.Mutex
	var transport *http3.Transport
	var made int
	return func(ctx context.Context) (Client, error) {
		mu.Lock()
		defer mu.Unlock()
		if made%streams == 0 {
			transport = &http3.Transport{TLSClientConfig: t.TLS}
		}
		made++
		return http3Client{transport, ctx, t, r}, nil
	}
}

type http3Client struct {
	*http3.Transport
	ctx     context.Context
	target  Target
	request Request
}

func (c http3Client) Call() error {
	_, _, err := c.request.Fetch(c.ctx, c.target, c.Transport)
	return err
}
