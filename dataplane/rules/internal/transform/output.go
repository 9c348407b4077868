package transform

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/header"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
)

const contentEncoding = "Content-Encoding"

var errHeadTooLarge = fmt.Errorf("the method, path, query and headers exceed the limit of %d bytes", maxHeadBytes)

// Output is an event after its transform.
type Output struct {
	// Request has the bytes of the original wherever they were not changed. Its
	// headers are those of the original that were neither changed nor removed.
	Request event.Request
	// Headers is the block of those that the transform set.
	Headers []byte
}

// applyTo trusts nothing in the answer: a script can tamper with its harness.
func (a *answer) applyTo(original event.Request) (*Output, error) {
	var c changes
	if err := json.Unmarshal([]byte(a.Changes), &c); err != nil {
		return nil, Failure("what it returned is not an event")
	}
	if c.Skip {
		return nil, nil
	}
	out := &Output{Request: original}
	var dropped header.Names
	if a.BodyChanged {
		out.Request.Body = a.Body
		for _, describesOldBytes := range []string{contentEncoding, "Content-MD5", "Content-Digest", "Repr-Digest", "Digest"} {
			dropped.Add([]byte(describesOldBytes))
		}
	}
	if err := out.setRequestLine(&c); err != nil {
		return nil, Failure(err.Error())
	}
	if err := out.setHeaders(c.Headers, &dropped); err != nil {
		return nil, Failure(err.Error())
	}
	if r := &out.Request; len(r.Method)+len(r.Path)+len(r.Query)+len(r.Headers)+len(out.Headers) > maxHeadBytes {
		return nil, Failure(errHeadTooLarge.Error())
	}
	return out, nil
}

func (o *Output) setRequestLine(c *changes) error {
	if c.Method != nil {
		o.Request.Method = bytes.ToUpper([]byte(*c.Method))
		if event.CheckMethod(*c.Method) != nil {
			return fmt.Errorf("%.32q is not a method that can be delivered", *c.Method)
		}
	}
	if c.Query != nil {
		o.Request.Query = []byte(*c.Query)
	}
	if c.Path == nil {
		return nil
	}
	o.Request.Path = []byte(*c.Path)
	return event.CheckSubPath(o.Request.Path)
}

func (o *Output) setHeaders(changed []view.Field, dropped *header.Names) error {
	for _, field := range changed {
		// These describe the bytes and the connection, which are not the script's.
		if header.Is(field.Name, contentEncoding) || header.IsHopByHop(field.Name) {
			continue
		}
		dropped.Add([]byte(field.Name))
		for _, value := range field.Values {
			if err := header.Check(field.Name, value); err != nil {
				return err
			}
			if o.Headers = header.Append(o.Headers, field.Name, value); len(o.Headers) > maxHeadBytes {
				return errHeadTooLarge
			}
		}
	}
	var kept []byte
	for name, value := range header.All(o.Request.Headers) {
		if !dropped.Has(name) {
			kept = header.AppendField(kept, name, value)
		}
	}
	o.Request.Headers = kept
	return nil
}
