package proxy

import "testing"

func TestForwardsOverCleartextAndTLS(t *testing.T) {
	t.Parallel()
	r := newRig(t, []string{node(t, says(200, "hello"))})
	for _, client := range []*wire{r.dial(), r.dialTLS()} {
		for range 3 {
			client.say(get("/")).expect(200, "hello")
		}
	}
}
