package e2e

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/legacy"
)

func init() { openapi3filter.RegisterBodyDecoder("text/event-stream", openapi3filter.PlainBodyDecoder) }

// The admin package holds the document's routes and schemas against the code.
// This holds it against what a running daemon answers to every operation.
func TestEveryAnswerMatchesTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	a, b := NewApp(t, "a"), NewApp(t, "b")
	p := Start(t, Pool("api", `liveness { path = "/ready" }`, a)+Site+adminOnTCP+`monitor "backup" { heartbeat = "1h" }
alerts {
  webhook "ops" { url = "`+newInbox(t).url+`" }
}`)
	served := callTCP(t, p, "read", "GET /v1/openapi.yaml", "")
	defer served.Body.Close()
	doc, err := openapi3.NewLoader().LoadFromIoReader(served.Body)
	if err != nil {
		t.Fatal(err)
	}
	doc.Servers = nil
	router, err := legacy.NewRouter(doc)
	if err != nil {
		t.Fatal(err)
	}
	untried := map[string]bool{}
	for _, item := range doc.Paths.Map() {
		for _, operation := range item.Operations() {
			untried[operation.OperationID] = true
		}
	}

	const drain = "?timeout=5s&force=false&wait=true&cut=true&by=test"
	for line := range strings.Lines(`200 GET /health/live
200 GET /health/ready
200 GET /metrics
200 GET /v1/access
200 GET /v1/openapi.yaml
200 GET /v1/traffic?after=2020-01-01T00:00:00Z
400 GET /v1/traffic?after=yesterday
200 GET /v1/events?follow=false&history=5&after=1
200 GET /v1/pools/api
404 GET /v1/pools/none
200 GET /v1/pools/api/nodes/a
409 POST /v1/pools/api/nodes/a/drain
200 PUT /v1/pools/api/nodes/b
200 POST /v1/pools/api/nodes/b/wait?timeout=1m
200 POST /v1/pools/api/wait?timeout=1m
200 POST /v1/pools/api/nodes/b/drain` + drain + `
200 POST /v1/pools/api/nodes/b/enable
200 DELETE /v1/pools/api/nodes/b` + drain + `
200 POST /v1/pools/api/roll?id=1&holder=test&hold=1s
204 DELETE /v1/pools/api/roll?id=1
200 POST /v1/monitors/backup/beat
200 POST /v1/alerts/test
200 POST /v1/dashboard/link
200 POST /v1/reload
200 GET /v1/status
200 POST /v1/upgrade`) {
		want, call, _ := strings.Cut(strings.TrimSpace(line), " ")
		body := ""
		if strings.HasPrefix(call, http.MethodPut) {
			body = `{"address": "` + b.Address + `", "weight": 2, "backup": false}`
		}
		resp := callTCP(t, p, "admin", call, body)
		route, _, err := router.FindRoute(resp.Request)
		if err != nil || !strings.HasPrefix(resp.Status, want) {
			t.Fatalf("%s: %s, %v", call, resp.Status, err)
		}
		delete(untried, route.Operation.OperationID)
		if err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: resp.Request, Route: route},
			Status:                 resp.StatusCode, Header: resp.Header, Body: finiteBody(resp),
		}); err != nil {
			t.Errorf("%s: %v", call, err)
		}
		resp.Body.Close()
	}
	if len(untried) > 0 {
		t.Errorf("not tried: %v", slices.Sorted(maps.Keys(untried)))
	}
}

// finiteBody ends the answer that holds a roll lock after its one line.
func finiteBody(resp *http.Response) io.ReadCloser {
	if !strings.HasSuffix(resp.Request.URL.Path, "/roll") {
		return resp.Body
	}
	line, _ := bufio.NewReader(resp.Body).ReadString('\n')
	return io.NopCloser(strings.NewReader(line))
}
