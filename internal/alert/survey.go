package alert

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/hlb/hlb/internal/api"
)

// Severity ranks trouble.
type Severity string

// The severities.
const (
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Alert is one thing that is wrong, or was.
type Alert struct {
	// Subject is the same in an alert and in its recovery: "pool api",
	// "node api/api-1", "monitor site", "certificate example.com", "configuration", "daemon".
	Subject  string    `json:"subject"`
	Kind     string    `json:"kind"`
	Severity Severity  `json:"severity"`
	Summary  string    `json:"summary"`
	Detail   string    `json:"detail,omitempty"`
	Since    time.Time `json:"since"`
}

type verdict uint8

const (
	well verdict = iota
	// undecided neither raises an alert nor ends one: a node is starting or
	// drained, or the trouble of its whole pool speaks for it.
	undecided
	troubled
	// confirmed is trouble that has already outlasted a threshold of its own.
	confirmed
)

// finding is how one subject stands. Alert is set if it is in trouble.
type finding struct {
	verdict verdict
	Alert
}

func trouble(severity Severity, kind, summary, detail string) finding {
	return finding{troubled, Alert{Kind: kind, Severity: severity, Summary: summary, Detail: detail}}
}

// survey judges every subject in status.
func survey(status *api.Status, s *Settings, now time.Time) map[string]finding {
	findings := map[string]finding{"configuration": judgeReload(status.LastReload), "daemon": judgeWarnings(status.Warnings)}
	for i := range status.Pools {
		pool := &status.Pools[i]
		whole := judgePool(pool)
		findings["pool "+pool.Name] = whole
		for j := range pool.Nodes {
			node := &pool.Nodes[j]
			if node.Leaving {
				continue
			}
			found := judgeNode(node)
			if whole.verdict == troubled {
				found = finding{verdict: undecided}
			}
			findings["node "+pool.Name+"/"+node.Name] = found
		}
	}
	for _, c := range status.Certificates {
		subject := "certificate " + strings.Join(c.Names, ", ")
		if findings[subject].verdict == well { // An RSA and an ECDSA one may share their names.
			findings[subject] = judgeCertificate(c, s.CertificateExpiry, now)
		}
	}
	for _, m := range status.Monitors {
		findings["monitor "+m.Name] = judgeMonitor(m, s.CertificateExpiry, now)
	}
	return findings
}

func judgeReload(last *api.ReloadAttempt) finding {
	if last == nil || last.Error == "" {
		return finding{}
	}
	// The error quotes lines of the file, which may hold secrets.
	return trouble(Warning, "reload_failed", "failed to reload",
		"The previous one is still serving. `hlb check` shows what is wrong.")
}

// judgeWarnings covers a state file that was damaged or cannot be written. After
// a restart that nobody watched, a drained node may be serving again.
func judgeWarnings(warnings []string) finding {
	if len(warnings) == 0 {
		return finding{}
	}
	return trouble(Warning, "daemon_warning", "needs attention", warnings[0])
}

func judgePool(pool *api.Pool) finding {
	var failing *api.Node
	for i := range pool.Nodes {
		switch node := &pool.Nodes[i]; {
		case node.State == api.Unready:
			failing = cmp.Or(failing, node)
		case node.Serving:
			return finding{}
		}
	}
	switch {
	case failing != nil:
		return trouble(Critical, "pool_empty", "has no ready node", failing.Name+": "+failing.Reason)
	case len(pool.Nodes) == 0:
		return trouble(Critical, "pool_empty", "has no node", strings.Join(pool.Notes, "; "))
	}
	return finding{verdict: undecided}
}

func judgeNode(node *api.Node) finding {
	switch {
	case node.State == api.Draining, node.State == api.Drained, node.State == api.Starting:
		return finding{verdict: undecided}
	case node.Liveness != nil && node.Liveness.State == api.Dead:
		return trouble(Critical, "node_not_live", "fails its liveness probe", node.Liveness.Reason)
	case node.State == api.Ready:
		return finding{}
	case node.State == api.Degraded:
		return trouble(Warning, "node_degraded", "is degraded", node.Reason)
	}
	return trouble(Critical, "node_"+string(node.State), "is "+string(node.State), node.Reason)
}

func judgeCertificate(c api.Certificate, margin time.Duration, now time.Time) finding {
	// A CA may issue for less than the margin, and renewal will come in time.
	if c.Source == "acme" && c.Error == "" {
		margin = min(margin, 24*time.Hour)
	}
	switch left := c.Expires.Sub(now); {
	case c.Expires.IsZero() && c.Error == "":
		return finding{verdict: undecided}
	case c.Expires.IsZero():
		return trouble(Critical, "certificate_missing", "could not be obtained", c.Error)
	case left <= 0:
		return trouble(Critical, "certificate_expired", "has expired", c.Error)
	case left < margin:
		return trouble(Warning, "certificate_expiring", "expires in "+roughly(left), c.Error)
	}
	return finding{}
}

func judgeMonitor(m api.Monitor, margin time.Duration, now time.Time) finding {
	switch left := m.CertificateExpires.Sub(now); {
	case m.State == "pending":
		return finding{verdict: undecided}
	case m.State == "down":
		found := trouble(Critical, "monitor_down", "is down", m.Reason)
		found.verdict = confirmed
		return found
	case !m.CertificateExpires.IsZero() && left < margin:
		return trouble(Warning, "certificate_expiring", "sees a certificate that expires in "+roughly(left), "")
	}
	return finding{}
}

// roughly words a duration for a reader in a hurry.
func roughly(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d hours", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d minutes", d/time.Minute)
	}
	return fmt.Sprintf("%d s", d/time.Second)
}
