package proxy

import "github.com/hlb/hlb/internal/message"

// Between two HTTP/1 connections, content of known length has no framing, so
// hlb need not see it. Both functions take only what has piled up, if anything,
// and leave all waiting for input to their callers' loops.

func (x *exchange) siphonAnswer() error {
	s, t, bothHTTP1 := x.http1Ends(x.trip)
	if !bothHTTP1 || x.routing.compressor.Encoding() || x.routing.editor.replaced {
		return nil
	}
	return s.c.conn.Siphon(t.conn, t.body.Unframed(), func(n int64) {
		t.body.Skip(n)
		t.suspect = true
		s.owed -= n
		x.entry.BytesOut += n
		x.upload.noteAnswer()
	})
}

func (x *exchange) siphonUpload(to trip) error {
	s, t, bothHTTP1 := x.http1Ends(to)
	if !bothHTTP1 || t.request.Length == message.UnknownLength {
		return nil
	}
	return t.conn.Siphon(s.c.conn, s.body.Unframed(), func(n int64) {
		s.body.Skip(n)
		s.bodyPending.Store(!s.body.Done())
		x.entry.BytesIn += n
	})
}

func (x *exchange) http1Ends(via trip) (_ *http1Stream, _ *http1Trip, ok bool) {
	s, isStream := x.stream.(*http1Stream)
	t, isTrip := via.(*http1Trip)
	return s, t, isStream && isTrip
}
