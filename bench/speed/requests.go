package speed

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/hlb/hlb/bench/load"
)

var (
	getListing = load.Request{Path: "/listing", Want: len(load.Listing)}
	getChunked = load.Request{Path: "/chunked", Want: len(load.Listing)}
	getLarge   = load.Request{Path: "/large", Want: len(load.Large)}
)

func post(body []byte) load.Request {
	return load.Request{Path: smallPath, Body: body, Want: len(load.Small)}
}

func getWith(header []string) load.Request {
	return load.Request{Path: smallPath, Header: header, Want: len(load.Small)}
}

// longHeader is a large cookie, a token and thirty short lines: 8 KB in all.
func longHeader() []string {
	lines := []string{"Cookie: session=" + strings.Repeat("c", 4000), "Authorization: Bearer " + strings.Repeat("t", 1500)}
	for i := range 30 {
		lines = append(lines, fmt.Sprintf("X-Context-%02d: %s", i, strings.Repeat("v", 66)))
	}
	return lines
}

// webAppHeader is what a page sends to its API, with a token of 800 bytes.
var webAppHeader = []string{
	"Accept-Language: en-GB,en;q=0.9",
	"Accept-Encoding: gzip, deflate, br, zstd",
	"Origin: https://app.example.test",
	"Referer: https://app.example.test/orders/4173",
	`Sec-CH-UA: "Chromium";v="156", "Not A Brand";v="24"`,
	"Sec-CH-UA-Mobile: ?0",
	`Sec-CH-UA-Platform: "Linux"`,
	"Sec-Fetch-Dest: empty",
	"Sec-Fetch-Mode: cors",
	"Sec-Fetch-Site: same-site",
	"Cookie: session=" + base64.RawURLEncoding.EncodeToString(load.Listing[:120]),
	"Authorization: Bearer " + base64.RawURLEncoding.EncodeToString(load.Listing[:600]),
}
