package message

// StatesLength reports whether r gets a Content-Length field in HTTP/2 and
// HTTP/3. These need none to end a body, so an empty one is stated only if r
// came with the field.
func (r *Response) StatesLength() bool {
	if r.Status < 200 || r.Status == 204 {
		return false
	}
	return r.Length > 0 || r.Length == 0 && r.Header.Get(ContentLength) != nil
}
