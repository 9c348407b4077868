package routing

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/tidwall/gjson"

	"github.com/hookwheel/hookwheel/dataplane/internal/form"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

const (
	maxFieldPathBytes = 256

	// maxInflatedBytes is how far into a compressed body a field is looked for.
	// Ingest does this for many requests at once, so it is well below the limit
	// on a body.
	maxInflatedBytes = 4 << 20
)

// Extractor finds a key in a header, or in a field of a JSON or form body. The
// zero value finds nothing.
type Extractor struct {
	name     string // of the header or the form field
	jsonPath string // in gjson's syntax; empty for a header
	// otherwise, if set, is tried when this one finds nothing.
	otherwise *Extractor
}

func (c *checker) headerExtractor(field, name string) Extractor {
	if !c.headerName(field, name) {
		return Extractor{}
	}
	if err := header.Check(name, ""); err != nil {
		c.refuse(field, "%v", err)
		return Extractor{}
	}
	if isLoginHeader(name) {
		c.refuse(field, "cannot be %s, which holds a credential and is the same for many events", name)
		return Extractor{}
	}
	return Extractor{name: name}
}

func (c *checker) fieldExtractor(field, path string) Extractor {
	names := strings.Split(path, ".")
	if len(path) > maxFieldPathBytes || !isPlainText(path) || slices.Contains(names, "") {
		c.refuse(field, "must be a form field's name or a dotted path such as data.object.id, of at most %d bytes", maxFieldPathBytes)
		return Extractor{}
	}
	// Escaping keeps gjson's wildcards, queries and modifiers out of users' reach.
	for i, name := range names {
		names[i] = gjson.Escape(name)
	}
	return Extractor{name: path, jsonPath: strings.Join(names, ".")}
}

// Extract returns the key of a request, given its header block and body, or ""
// if it has none. A JSON number keeps its digits; null, an object or an array
// is no key. A value that is too long for a key, or is not text, is hashed.
func (x Extractor) Extract(headers, body []byte) string {
	key := x.find(headers, body)
	if len(key) > MaxKeyBytes || !utf8.ValidString(key) {
		sum := sha256.Sum256([]byte(key))
		return "sha256:" + hex.EncodeToString(sum[:])
	}
	return key
}

func (x Extractor) find(headers, body []byte) (found string) {
	switch {
	case x.jsonPath != "":
		found = x.field(headers, body)
	case x.name != "":
		value, _ := header.Get(headers, x.name)
		found = string(value)
	}
	if found == "" && x.otherwise != nil {
		return x.otherwise.find(headers, body)
	}
	return found
}

// field never returns part of a value, since two keys with the same start would then look like
// duplicates.
func (x Extractor) field(headers, body []byte) string {
	whole := true
	if encoding, _ := header.Get(headers, "Content-Encoding"); isGzip(encoding) {
		body, whole = inflate(body)
	}
	// JSON is recognized by its first character, because senders often label it as a form or as
	// text.
	if text := bytes.TrimLeft(body, "\uFEFF \t\r\n"); len(text) > 0 && (text[0] == '{' || text[0] == '[') {
		return jsonField(text, x.jsonPath)
	}
	contentType, _ := header.Get(headers, "Content-Type")
	mediaType, parameters, _ := mime.ParseMediaType(string(contentType))
	switch mediaType {
	case "application/x-www-form-urlencoded":
		if !whole {
			body = body[:bytes.LastIndexByte(body, '&')+1]
		}
		if value := formField(body, x.name); value != "" {
			return value
		}
		return jsonField(form.Payload(body), x.jsonPath)
	case "multipart/form-data":
		return multipartField(body, parameters["boundary"], x.name)
	}
	return ""
}

func isGzip(encoding []byte) bool {
	return bytes.EqualFold(encoding, []byte("gzip")) || bytes.EqualFold(encoding, []byte("x-gzip"))
}

// inflate returns a copy of the start of a gzip body, and whether that is all.
func inflate(body []byte) (inflated []byte, whole bool) {
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, false
	}
	inflated, err = io.ReadAll(io.LimitReader(reader, maxInflatedBytes))
	return inflated, err == nil && len(inflated) < maxInflatedBytes
}

func jsonField(text []byte, path string) string {
	value := gjson.GetBytes(text, path)
	// Validating an object or array would recurse as deep as the sender nests it.
	if value.Type == gjson.JSON || value.Type == gjson.Null || !gjson.Valid(value.Raw) {
		return ""
	}
	// A whole value is followed by at least a closing bracket.
	if value.Index+len(value.Raw) >= len(text) {
		return ""
	}
	// Unpaired surrogates all decode to the same replacement character.
	if value.Type == gjson.String && !strings.Contains(value.Str, "\uFFFD") {
		return value.Str
	}
	return value.Raw
}

func formField(body []byte, name string) string {
	for pair := range bytes.SplitSeq(body, []byte("&")) {
		key, value, _ := bytes.Cut(pair, []byte("="))
		// Escaping makes a name longer, by three times at most.
		if len(key) >= len(name) && len(key) <= 3*len(name) && formDecode(key) == name {
			return formDecode(value)
		}
	}
	return ""
}

// formDecode leaves text with a stray percent sign as it is.
func formDecode(text []byte) string {
	raw := string(text)
	decoded, _ := url.QueryUnescape(raw)
	return cmp.Or(decoded, raw)
}

func multipartField(body []byte, boundary, name string) string {
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	for {
		part, err := parts.NextPart()
		if err != nil {
			return ""
		}
		if part.FormName() == name {
			value, err := io.ReadAll(part)
			if err != nil {
				return ""
			}
			return string(value)
		}
	}
}
