package httpapi

import (
	"bytes"
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hookwheel/hookwheel/dataplane/routing"
)

// value is the text of a JSON value whose syntax is valid, or nil for a member
// that was left out. Its readers give the zero value for nil and for null.
type value []byte

func (v value) absent() bool { return v == nil || v[0] == 'n' }

func (v value) kindName() string {
	switch v[0] {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	default:
		return "a number"
	}
}

func (v value) wrongKind(want string) *refusal {
	return invalid("must be %s, not %s", want, v.kindName())
}

// bytes returns a string's contents, in place if it has no escapes.
func (v value) bytes() ([]byte, *refusal) {
	switch {
	case v.absent():
		return nil, nil
	case v[0] != '"':
		return nil, v.wrongKind("a string")
	case bytes.IndexByte(v, '\\') < 0 && utf8.Valid(v):
		return v[1 : len(v)-1], nil
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(v)), v)
	if err != nil {
		return nil, invalid("is not valid UTF-8, or escapes half of a surrogate pair")
	}
	return text, nil
}

// label returns a short string: a name, a type or a key.
func (v value) label(limit int) (string, *refusal) {
	text, r := v.bytes()
	if r != nil {
		return "", r
	}
	return toLabel(text, limit)
}

func (v value) boolean(unset bool) (bool, *refusal) {
	switch {
	case v.absent():
		return unset, nil
	case v[0] != 't' && v[0] != 'f':
		return false, v.wrongKind("true or false")
	}
	return v[0] == 't', nil
}

// base64 takes either alphabet, padded or not, as protobuf's JSON does.
func (v value) base64() ([]byte, *refusal) {
	text, r := v.bytes()
	if r != nil {
		return nil, r
	}
	encoding := base64.RawStdEncoding
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		encoding = base64.RawURLEncoding
	}
	decoded, err := encoding.AppendDecode(nil, bytes.TrimRight(text, "=\r\n"))
	if err != nil {
		return nil, invalid("%v", err)
	}
	return decoded, nil
}

// duration takes Go's form, of which protobuf's "90s" is a part.
func (v value) duration() (time.Duration, *refusal) {
	const form = `a duration such as "30s" or "2m"`
	if v[0] != '"' {
		return 0, v.wrongKind(form)
	}
	text, r := v.label(maxTypeBytes)
	if r != nil {
		return 0, r
	}
	duration, err := time.ParseDuration(text)
	if err != nil {
		return 0, invalid("%s is not %s", quote(text), form)
	}
	return duration, nil
}

func (s *Server) scheduleValue(v value, project *routing.Project) (time.Time, *refusal) {
	text, r := v.label(maxTypeBytes)
	if r != nil {
		return time.Time{}, r
	}
	return s.schedule(text, project)
}
