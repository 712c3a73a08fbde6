package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	requestsPerSecond = 20
	requestTimeout    = 30 * time.Second
	// shareWindow is how many of the latest answers the instances' shares are taken from.
	shareWindow = 3 * requestsPerSecond
)

// visitors sends light traffic, and keeps the score as the API's users would.
type visitors struct {
	mu             sync.Mutex
	served, failed int
	// latest names the instance behind each recent answer, or is "" for a failure.
	latest [shareWindow]string
}

func (v *visitors) run(ctx context.Context, url string) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: requestsPerSecond}, Timeout: requestTimeout}
	defer client.CloseIdleConnections()
	var requests sync.WaitGroup
	defer requests.Wait()
	ticker := time.NewTicker(time.Second / requestsPerSecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			requests.Go(func() {
				if instance := visit(ctx, client, url); ctx.Err() == nil {
					v.record(instance)
				}
			})
		}
	}
}

// visit returns the instance that answered, or "" if the request failed.
func visit(ctx context.Context, client *http.Client, url string) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return ""
	}
	response, err := client.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return response.Header.Get(instanceHeader)
}

func (v *visitors) record(instance string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.latest[(v.served+v.failed)%shareWindow] = instance
	if instance == "" {
		v.failed++
	} else {
		v.served++
	}
}

func (v *visitors) score() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return fmt.Sprintf("%d served, %d failed", v.served, v.failed)
}

// shares says where the latest requests went.
func (v *visitors) shares(instances []*instance) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	counts := map[string]int{}
	for _, name := range v.latest {
		counts[name]++
	}
	total := max(1, min(v.served+v.failed, shareWindow))
	var shares []string
	for _, i := range instances {
		shares = append(shares, fmt.Sprintf("%s %3d%%", i.name, 100*counts[i.name]/total))
	}
	return strings.Join(shares, "  ")
}
