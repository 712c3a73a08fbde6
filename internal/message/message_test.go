package message

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestKindOf(t *testing.T) {
	for name, want := range map[string]Kind{
		"HOST": Host, "Hosts": Other, "x": Other, "": Other, "Content_Length": Other,
		"X-Forwarded-For": ForwardedFor, "x-forwarded-port": Forwarding, "X-Forwarded-Client-Certificate": Forwarding,
		"X_Forwarded_For": Lookalike, "X-Forwarded_Proto": Lookalike, "X-Forwarded-Some_Thing": Lookalike,
		"x_real-ip": Lookalike, "X_Request_Id": Lookalike, "X-Forwarder": Other, "X_Api_Key_Name": Other,
	} {
		if got := KindOf(name); got != want {
			t.Errorf("%q: got kind %d, want %d", name, got, want)
		}
	}
}

func TestTextLengthAgreesWithTheRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		text := make([]byte, random.IntN(100))
		for i := range text {
			if text[i] = byte(' ' + random.IntN(224)); random.IntN(40) == 0 {
				text[i] = []byte{0, '\t', '\t', '\n', 0x1f, 0x7f}[random.IntN(6)]
			}
		}
		want := slices.IndexFunc(text, func(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f })
		if want < 0 {
			want = len(text)
		}
		if got := TextLength(text); got != want {
			t.Fatalf("%q: got %d, want %d", text, got, want)
		}
	}
}

func TestHeaderLookups(t *testing.T) {
	h := Header{TextField("Cookie", "a=1; ab=2"), TextField("cookie", "c=3=4"), TextField("Connection", " , A ,b")}
	if got := string(h.Cookie("ab")) + string(h.Cookie("c")) + string(h.Cookie("b")); got != "23=4" {
		t.Errorf("cookies: %q", got)
	}
	if !h.HasToken(Connection, "a") || h.HasToken(Connection, "") {
		t.Error("tokens are not split and trimmed")
	}
	if h.Remove("COOKIE"); len(h) != 1 || h.Named("connection") == nil {
		t.Errorf("after Remove: %q", h)
	}
}

func TestAnySeparatorMakesALookalike(t *testing.T) {
	for _, name := range []string{"X.Real.IP", "X.Forwarded.For", "x-forwarded~host", "X_Request.Id"} {
		if KindOf(name) != Lookalike {
			t.Errorf("%s is of kind %d", name, KindOf(name))
		}
	}
}
