package static

import (
	"bytes"
	"cmp"

	"github.com/hlb/hlb/internal/message"
)

// TypeOf returns the content type that a file's name implies, or otherwise.
func TypeOf(name, otherwise string) string {
	return (&Folder{DefaultType: otherwise}).contentType([]byte(name))
}

// contentType goes by the name alone. The table is hlb's own, so that a site
// does not change with the host's /etc/mime.types.
func (f *Folder) contentType(name []byte) string {
	var room [16]byte
	var extension []byte
	if i := bytes.LastIndexAny(name, "./"); i >= 0 && name[i] == '.' {
		extension = message.AppendLower(room[:0], name[i+1:])
	}
	return cmp.Or(f.Types[string(extension)], types[string(extension)], f.DefaultType, "application/octet-stream")
}

var types = map[string]string{
	"html": "text/html", "htm": "text/html", "xhtml": "application/xhtml+xml", "css": "text/css",
	"js": "text/javascript", "mjs": "text/javascript", "cjs": "text/javascript", "wasm": "application/wasm",
	"json": "application/json", "map": "application/json", "jsonld": "application/ld+json",
	"geojson": "application/geo+json", "webmanifest": "application/manifest+json",
	"xml": "text/xml", "xsl": "application/xslt+xml", "atom": "application/atom+xml", "rss": "application/rss+xml",
	"txt": "text/plain", "md": "text/markdown", "csv": "text/csv", "ics": "text/calendar", "vtt": "text/vtt",
	"yaml": "application/yaml", "yml": "application/yaml",

	"png": "image/png", "apng": "image/apng", "jpg": "image/jpeg", "jpeg": "image/jpeg", "gif": "image/gif",
	"webp": "image/webp", "avif": "image/avif", "heic": "image/heic", "jxl": "image/jxl", "svg": "image/svg+xml",
	"ico": "image/x-icon", "bmp": "image/bmp", "tif": "image/tiff", "tiff": "image/tiff",

	"woff": "font/woff", "woff2": "font/woff2", "ttf": "font/ttf", "otf": "font/otf", "eot": "application/vnd.ms-fontobject",

	"mp3": "audio/mpeg", "m4a": "audio/mp4", "aac": "audio/aac", "ogg": "audio/ogg", "oga": "audio/ogg",
	"opus": "audio/ogg", "wav": "audio/wav", "flac": "audio/flac",
	"mp4": "video/mp4", "m4v": "video/mp4", "m4s": "video/iso.segment", "webm": "video/webm", "ogv": "video/ogg",
	"mov": "video/quicktime", "mpg": "video/mpeg", "mpeg": "video/mpeg", "avi": "video/x-msvideo", "mkv": "video/x-matroska",
	"ts": "video/mp2t", "m3u8": "application/vnd.apple.mpegurl", "mpd": "application/dash+xml",

	"pdf": "application/pdf", "epub": "application/epub+zip", "rtf": "application/rtf",
	"doc": "application/msword", "xls": "application/vnd.ms-excel", "ppt": "application/vnd.ms-powerpoint",
	"docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
	"xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
	"pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
	"odt":  "application/vnd.oasis.opendocument.text",
	"ods":  "application/vnd.oasis.opendocument.spreadsheet",

	"zip": "application/zip", "gz": "application/gzip", "zst": "application/zstd", "tar": "application/x-tar",
	"7z": "application/x-7z-compressed", "jar": "application/java-archive", "apk": "application/vnd.android.package-archive",
	"gltf": "model/gltf+json", "glb": "model/gltf-binary",
}
