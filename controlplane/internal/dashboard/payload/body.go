// Package payload shows a stored request or response: as markup that changes no
// character of a value, and as a command that repeats it.
package payload

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"html/template"
	"net/url"
	"strings"
	"unicode/utf8"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// maxShown bounds what a page holds of one body.
	maxShown  = 256 << 10
	maxDumped = 1 << 10
	// maxIndent keeps the markup of deeply nested JSON in proportion to its size.
	maxIndent = 16
)

// Body is a body as a page shows it.
type Body struct {
	// Kind is JSON, Form, Text or Binary.
	Kind string
	// Formatted is empty if Raw is the only way to show it.
	Formatted template.HTML
	// Raw is its text, or for a binary body a dump.
	Raw string
	// Size is its length, and Shown how much of that Raw covers.
	Size, Shown int
}

// Show prepares a body that came with the given headers.
func Show(headers []*hookwheelv1.Header, body []byte) Body {
	start := body[:min(len(body), maxShown)]
	// The cut, here or where a response was captured, may have split a character.
	for cut := 1; cut < utf8.UTFMax && cut < len(start); cut++ {
		if tail := start[len(start)-cut:]; utf8.RuneStart(tail[0]) && !utf8.FullRune(tail) {
			start = start[:len(start)-cut]
			break
		}
	}
	shown := Body{Kind: "Text", Raw: string(start), Size: len(body), Shown: len(start)}
	switch {
	case !utf8.Valid(start) || bytes.IndexByte(start, 0) >= 0:
		shown.Kind, shown.Shown = "Binary", min(len(body), maxDumped)
		shown.Raw = hex.Dump(body[:shown.Shown])
	case len(start) < len(body):
	case json.Valid(body):
		shown.Kind, shown.Formatted = "JSON", formatJSON(shown.Raw)
	case strings.HasPrefix(strings.ToLower(contentType(headers)), "application/x-www-form-urlencoded"):
		shown.Kind, shown.Formatted = "Form", formatForm(shown.Raw)
	}
	return shown
}

func contentType(headers []*hookwheelv1.Header) string {
	for _, header := range headers {
		if strings.EqualFold(header.Name, "Content-Type") {
			return string(header.Value)
		}
	}
	return ""
}

// markup is HTML into which a user's text gets only through token.
type markup struct{ strings.Builder }

func (m *markup) token(class, text string) {
	m.WriteString(`<span class="` + class + `">` + template.HTMLEscapeString(text) + `</span>`)
}

func (m *markup) newline(depth int) {
	m.WriteString("\n" + strings.Repeat("  ", min(depth, maxIndent)))
}

// formatJSON changes only the space between the tokens of a valid document.
// Nothing is decoded, so digits, escapes, order and repeated keys all stay.
func formatJSON(rest string) template.HTML {
	const space = " \t\r\n"
	var out markup
	depth := 0
	for rest = strings.TrimLeft(rest, space); rest != ""; rest = strings.TrimLeft(rest, space) {
		token := rest[:tokenLength(rest)]
		rest = strings.TrimLeft(rest[len(token):], space)
		switch token[0] {
		case '{', '[':
			out.WriteString(token)
			if rest[0] == '}' || rest[0] == ']' {
				out.WriteString(rest[:1])
				rest = rest[1:]
				continue
			}
			depth++
			out.newline(depth)
		case '}', ']':
			depth--
			out.newline(depth)
			out.WriteString(token)
		case ',':
			out.WriteString(token)
			out.newline(depth)
		case ':':
			out.WriteString(": ")
		case '"':
			if strings.HasPrefix(rest, ":") {
				out.token("key", token)
			} else {
				out.token("str", token)
			}
		default:
			out.token("num", token)
		}
	}
	return template.HTML(out.String())
}

func tokenLength(document string) int {
	if document[0] == '"' {
		end := 1
		for ; document[end] != '"'; end++ {
			if document[end] == '\\' {
				end++
			}
		}
		return end + 1
	}
	if end := strings.IndexAny(document, "{}[],: \t\r\n"); end >= 0 {
		return max(end, 1)
	}
	return len(document)
}

func formatForm(body string) template.HTML {
	decode := func(text string) string {
		if decoded, err := url.QueryUnescape(text); err == nil && utf8.ValidString(decoded) {
			return decoded
		}
		return text
	}
	var out markup
	for pair := range strings.SplitSeq(body, "&") {
		name, value, _ := strings.Cut(pair, "=")
		out.token("key", decode(name))
		out.WriteString(" = ")
		out.token("str", decode(value))
		out.newline(0)
	}
	return template.HTML(out.String())
}
