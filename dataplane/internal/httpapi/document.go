package httpapi

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// admitDocument admits a JSON body, whatever its Content-Type claims: curl
// calls any body a form.
func admitDocument(a *admission, h *fasthttp.RequestHeader) *refusal {
	if encoding := h.Peek(fasthttp.HeaderContentEncoding); len(encoding) > 0 && !header.Is(encoding, "identity") {
		return invalid("Content-Encoding %s is not supported here: send the JSON uncompressed", quote(encoding))
	}
	a.limit = maxBodyBytes
	return nil
}

// document reads JSON in one pass, and gives values as slices of its text.
type document struct {
	text    []byte
	skipped int // the bytes of a byte order mark
	decoder *jsontext.Decoder
}

func newDocument(text []byte) *document {
	d := &document{text: bytes.TrimPrefix(text, []byte("\xef\xbb\xbf"))}
	d.skipped = len(text) - len(d.text)
	// Repeated names and bad UTF-8 are judged where they occur, so that they
	// cost one item of a batch and not all. A bytes.Buffer is read in place.
	d.decoder = jsontext.NewDecoder(bytes.NewBuffer(d.text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return d
}

// readRoot calls read for the one object that a request's body must be.
func (d *document) readRoot(read func() error) *refusal {
	switch {
	case len(bytes.TrimSpace(d.text)) == 0:
		return invalid("the body is empty: send a JSON object")
	case bytes.HasPrefix(d.text, []byte("\xff\xfe")), bytes.HasPrefix(d.text, []byte("\xfe\xff")):
		return invalid("the body is UTF-16: send the JSON as UTF-8")
	case d.decoder.PeekKind() != '{':
		v, err := d.value()
		if err != nil {
			return d.syntaxError(err)
		}
		return invalid("the body must be a JSON object, not %s", v.kindName())
	}
	if err := read(); err != nil {
		return d.syntaxError(err)
	}
	if end := int(d.decoder.InputOffset()); len(bytes.TrimSpace(d.text[end:])) > 0 {
		return invalid("the body is not valid JSON: more follows the object, which ends at byte %d", d.skipped+end)
	}
	return nil
}

func (d *document) syntaxError(err error) *refusal {
	var syntax *jsontext.SyntacticError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return invalid("the body is not valid JSON: it ends too soon, after %d bytes", d.skipped+len(d.text))
	case errors.As(err, &syntax):
		return invalid("the body is not valid JSON: %v at byte %d, in %s",
			syntax.Err, d.skipped+int(syntax.ByteOffset), quote(string(syntax.JSONPointer)))
	default:
		return invalid("the body is not valid JSON: %v", err)
	}
}

func (d *document) value() (value, error) {
	raw, err := d.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(d.decoder.InputOffset())
	return d.text[end-len(raw) : end : end], nil
}

// each calls read until the object or array that comes next ends.
func (d *document) each(read func() error) error {
	if _, err := d.decoder.ReadToken(); err != nil {
		return err
	}
	for kind := d.decoder.PeekKind(); kind != '}' && kind != ']'; kind = d.decoder.PeekKind() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := d.decoder.ReadToken()
	return err
}

// members calls read with each name of the object that comes next. read must
// consume the member's value.
func (d *document) members(read func(name []byte) error) error {
	return d.each(func() error {
		quoted, err := d.value()
		if err != nil {
			return err
		}
		name, r := quoted.bytes()
		if r != nil {
			// No field or header has such a name, and the message will show it.
			name = quoted
		}
		return read(name)
	})
}

// field is where an object's member goes.
type field struct {
	name  string
	value *value
}

// object reads the next value into fields. A problem with its shape leaves the
// rest of the document readable; an error of syntax does not.
func (d *document) object(fields []field) (problem *refusal, err error) {
	for _, f := range fields {
		*f.value = nil
	}
	if d.decoder.PeekKind() != '{' {
		v, err := d.value()
		if err != nil {
			return nil, err
		}
		return v.wrongKind("an object"), nil
	}
	err = d.members(func(name []byte) error {
		v, err := d.value()
		if problem == nil {
			problem = assign(fields, name, v)
		}
		return err
	})
	return problem, err
}

func assign(fields []field, name []byte, v value) *refusal {
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == string(name) })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f field) bool { return camelCase(f.name) == string(name) })
	}
	switch {
	case i < 0:
		names := make([]string, len(fields))
		for i, f := range fields {
			names[i] = f.name
		}
		return invalid("unknown field %s: the fields are %s", quote(name), strings.Join(names, ", "))
	case *fields[i].value != nil:
		return invalid("%s: is given twice", fields[i].name)
	}
	*fields[i].value = v
	return nil
}

// camelCase gives the second name that protobuf's JSON accepts for a field.
func camelCase(name string) string {
	if head, tail, ok := strings.Cut(name, "_"); ok {
		return head + strings.ToUpper(tail[:1]) + camelCase(tail[1:])
	}
	return name
}
