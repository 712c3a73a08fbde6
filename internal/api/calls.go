package api

import "time"

// MaxDuration is the longest timeout or hold that a call takes.
const MaxDuration = 7 * 24 * time.Hour

// DrainOptions adjusts a drain or a removal.
type DrainOptions struct {
	// Timeout replaces the pool's drain_timeout when it is not zero.
	Timeout time.Duration
	// Force allows taking out the last ready node.
	Force bool
	// NoWait returns as soon as the drain is on disk.
	NoWait bool
	// NoCut leaves running what outlasts the deadline. The node stays draining.
	NoCut bool
	// By names the tool that drains, such as "roll", so that it can tell its own
	// drains from the operator's later on. It never replaces an earlier drain's.
	By string
	// Progress, if set, is shown the node a few times a second while the call
	// blocks. It is never called after the call has returned.
	Progress func(Node)
}

// DrainResult is how a drain or a removal ended.
type DrainResult struct {
	Pool  string `json:"pool"`
	Node  string `json:"node"`
	State State  `json:"state"`
	// InFlight is what still runs: zero unless the call did not wait or cut.
	InFlight int `json:"in_flight"`
	// Moved counts the streams that were asked to reconnect elsewhere.
	Moved int `json:"moved"`
	// Cut counts the requests and streams that the deadline ended.
	Cut  int     `json:"cut"`
	Took Seconds `json:"took_seconds"`
}

// NewNode is the body of a call that adds a node.
type NewNode struct {
	Address string `json:"address"`
	// Weight is 1 when it is left out.
	Weight int  `json:"weight,omitempty"`
	Backup bool `json:"backup,omitempty"`
}

// WaitResult lists the nodes that a wait found passing.
type WaitResult struct {
	Pool  string   `json:"pool"`
	Nodes []string `json:"nodes"`
	Took  Seconds  `json:"took_seconds"`
}

// ReloadResult describes a reload that took effect.
type ReloadResult struct {
	// Changes are phrases such as "added node api/api-3".
	Changes  []string `json:"changes"`
	Warnings []string `json:"warnings,omitempty"`
	Took     Seconds  `json:"took_seconds"`
}

// UpgradeResult describes an upgrade once the new process is serving.
type UpgradeResult struct {
	OldPID     int    `json:"old_pid"`
	NewPID     int    `json:"new_pid"`
	OldVersion string `json:"old_version"`
	NewVersion string `json:"new_version"`
}

// Event is something that happened.
type Event struct {
	// ID grows with each event, also across an upgrade.
	ID   uint64    `json:"id"`
	Time time.Time `json:"time"`
	// Kind is "node", "pool", "drain", "reload", "upgrade" and so on.
	Kind string `json:"kind"`
	// Level is "info", "warning" or "error".
	Level string `json:"level"`
	Pool  string `json:"pool,omitempty"`
	Node  string `json:"node,omitempty"`
	// From and To are set for a change of state.
	From    string `json:"from,omitempty"`
	To      string `json:"to,omitempty"`
	Message string `json:"message"`
}

// AlertTest is how a test alert fared at each webhook.
type AlertTest struct {
	Deliveries []Delivery `json:"deliveries"`
}

// Delivery is the outcome of one call to a webhook.
type Delivery struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
}

// DashboardLink signs a browser in.
type DashboardLink struct {
	URL string `json:"url"`
}
