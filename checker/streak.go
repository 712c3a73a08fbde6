package checker

// Streak turns results into a verdict: Fails failures in a row bring it down,
// and Passes passes in a row bring it up. The zero value is down.
type Streak struct {
	Up bool `json:"up"`
	// Against counts the latest results in a row that contradict the verdict.
	Against int `json:"against"`
}

// Record counts one result and reports whether the verdict changed.
func (s *Streak) Record(ok bool, p *Probe) bool {
	if ok == s.Up {
		s.Against = 0
		return false
	}
	s.Against++
	if s.Missing(p) > 0 {
		return false
	}
	*s = Streak{Up: ok}
	return true
}

// Missing returns how many more contrary results would change the verdict.
func (s *Streak) Missing(p *Probe) int {
	if s.Up {
		return p.Fails - s.Against
	}
	return p.Passes - s.Against
}
