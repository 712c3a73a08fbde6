package api

import "time"

// Traffic is the recent history of all requests, oldest first.
type Traffic struct {
	// Interval is the time that each sample covers.
	Interval Seconds         `json:"interval_seconds"`
	Samples  []TrafficSample `json:"samples"`
}

// TrafficSample sums up the requests that ended in the interval up to Time.
type TrafficSample struct {
	Time     time.Time `json:"time"`
	Requests uint64    `json:"requests"`
	// Errors counts the answers with a 5xx status.
	Errors  uint64  `json:"errors"`
	Retries uint64  `json:"retries"`
	Holds   uint64  `json:"holds"`
	P50     Seconds `json:"p50_seconds"`
	P99     Seconds `json:"p99_seconds"`
}

// Access says what the caller's token allows.
type Access struct {
	// Role is "admin", "dashboard", "read" or "beat".
	Role string `json:"role"`
}
