package httpapi

import (
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// payload holds the members that give a batch item or a job its body and headers.
type payload struct {
	json, body, bodyBase64 value
	contentType, headers   value
}

func (p *payload) fields() []field {
	return []field{
		{"json", &p.json}, {"body", &p.body}, {"body_base64", &p.bodyBase64},
		{"content_type", &p.contentType}, {"headers", &p.headers},
	}
}

// isJSON reports whether json is the body. A null one is, except beside another
// form of body, which shows a client that writes null for what is unset.
func (p *payload) isJSON() bool {
	return !p.json.absent() || p.json != nil && p.body == nil && p.bodyBase64 == nil
}

// forms counts the forms in which the body is given.
func (p *payload) forms() int {
	count := 0
	for _, given := range [...]bool{p.isJSON(), !p.body.absent(), !p.bodyBase64.absent()} {
		if given {
			count++
		}
	}
	return count
}

func (p *payload) readBody() ([]byte, *refusal) {
	switch {
	case p.forms() > 1:
		return nil, invalid("give only one of json, body and body_base64")
	case p.isJSON():
		if !utf8.Valid(p.json) {
			return nil, invalid("json: is not valid UTF-8; send other bytes as body_base64")
		}
		return p.json, nil
	case !p.body.absent():
		body, r := p.body.bytes()
		return body, r.in("body")
	default:
		body, r := p.bodyBase64.base64()
		return body, r.in("body_base64")
	}
}

// appendHeaders adds the payload's headers in their order, each as permit
// allows, and then its Content-Type if they have none.
func (p *payload) appendHeaders(block []byte, permit func(name, value []byte) *refusal) ([]byte, *refusal) {
	start := len(block)
	block, r := p.appendListed(block, permit)
	if r != nil {
		return block, r.in("headers")
	}
	contentType, r := p.contentType.bytes()
	if r != nil {
		return block, r.in("content_type")
	}
	types := 0
	for name := range header.All(block[start:]) {
		if header.Is(name, fasthttp.HeaderContentType) {
			types++
		}
	}
	switch {
	case types > 1 || types == 1 && len(contentType) > 0:
		return block, invalid("headers: Content-Type is given twice, here or as content_type")
	case len(contentType) > 0:
		block, r = appendChecked(block, start, []byte(fasthttp.HeaderContentType), contentType)
		return block, r.in("content_type")
	case types == 0 && p.isJSON():
		block = header.Append(block, fasthttp.HeaderContentType, jsonType)
	}
	return block, nil
}

func (p *payload) appendListed(block []byte, permit func(name, value []byte) *refusal) ([]byte, *refusal) {
	if p.headers.absent() {
		return block, nil
	}
	if p.headers[0] != '{' {
		return block, p.headers.wrongKind("an object of names and strings")
	}
	start := len(block)
	var problem *refusal
	d := newDocument(p.headers)
	err := d.members(func(name []byte) error {
		v, err := d.value()
		if err != nil || problem != nil || v.absent() {
			return err
		}
		var text []byte
		if text, problem = v.bytes(); problem != nil {
			problem.in(quote(name))
		} else if block, problem = appendChecked(block, start, name, text); problem == nil {
			problem = permit(name, text)
		}
		return nil
	})
	if err != nil {
		return block, d.syntaxError(err)
	}
	return block, problem
}

// appendChecked adds a header to the block that begins at start.
func appendChecked(block []byte, start int, name, value []byte) ([]byte, *refusal) {
	if len(block)-start+len(name)+len(value)+len(": \r\n") > maxHeaderBytes {
		return block, invalid("the headers exceed the limit of %d bytes", maxHeaderBytes)
	}
	if err := header.Check(string(name), string(value)); err != nil {
		return block, invalid("%v", err)
	}
	return header.AppendField(block, name, value), nil
}
