package static

// TypeOf returns the content type that a file's name implies, or otherwise.
func TypeOf(name, otherwise string) string {
	return (&Folder{DefaultType: otherwise}).contentType([]byte(name))
}
