package filter

import (
	"bytes"
	"errors"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/hookwheel/hookwheel/dataplane/ids"
	"github.com/hookwheel/hookwheel/dataplane/internal/form"
	"github.com/hookwheel/hookwheel/dataplane/rules/internal/view"
)

// keptMembers bounds the parsed JSON that one filter leaves for the event's next filter.
const keptMembers = costLimit / stepCost

var errOpaque = errors.New("the body is neither JSON nor a form")

// Subject is one event as filters see it. It reads each part when a filter first
// asks for it, and keeps it for the others. It is not safe for concurrent use.
type Subject struct {
	event view.Event
	meter meter

	query, headers ref.Val
	// body is set for any body but valid JSON, which is in document.
	body     ref.Val
	document document
}

// NewSubject returns a subject, which must be closed. An event that turns out to
// be heavy work waits for room in gate, and keeps it until then.
func NewSubject(project ids.ID, event view.Event, gate *Gate) *Subject {
	s := &Subject{event: event, meter: meter{Val: types.NullValue, gate: gate, project: project}}
	s.document.meter = &s.meter
	return s
}

// Close lets the next heavy event go on.
func (s *Subject) Close() {
	if s.meter.heavy {
		s.meter.heavy = false
		s.meter.gate.Leave(s.meter.project)
	}
}

// begin readies the subject for its next filter.
func (s *Subject) begin() {
	s.meter.begin()
	if s.document.members > keptMembers {
		s.document.forget()
	}
}

// Parent is part of interpreter.Activation.
func (s *Subject) Parent() interpreter.Activation { return nil }

// ResolveName gives CEL a variable.
func (s *Subject) ResolveName(name string) (any, bool) {
	switch name {
	case meterVariable:
		return &s.meter, true
	case typeVariable:
		return types.String(s.event.Type), true
	case "method":
		return types.String(s.event.Method()), true
	case "path":
		return types.String(s.path()), true
	case "query":
		if s.query == nil {
			s.query = fieldMap(s.event.Query())
		}
		return s.query, true
	case "headers":
		if s.headers == nil {
			s.headers = types.NewStringStringMap(types.DefaultTypeAdapter, s.event.Headers())
		}
		return s.headers, true
	case "body":
		return s.readBody(), true
	}
	return nil, false
}

func (s *Subject) path() string {
	s.meter.spend(int64(len(s.event.Request.Path)))
	return s.event.Path()
}

func (s *Subject) readBody() ref.Val {
	if s.body == nil && s.document.root.raw == nil {
		s.openBody()
	}
	if s.body != nil {
		return s.body
	}
	return s.document.valueOf(&s.document.root)
}

func (s *Subject) openBody() {
	body, err := s.event.Body(s.meter.becomeHeavy)
	switch {
	case err != nil:
		s.body = types.WrapErr(err)
	case body.Format == view.Empty:
		s.body = types.NullValue
	case body.Format == view.JSON:
		s.document.root.raw = body.Trimmed()
	case body.Format == view.Opaque:
		s.body = types.WrapErr(errOpaque)
	default:
		if len(body.Content) > heavyCost {
			s.meter.becomeHeavy()
		}
		s.openForm(body)
	}
}

func (s *Subject) openForm(body view.Body) {
	fields, err := body.Fields()
	if err != nil {
		s.body = types.WrapErr(err)
		return
	}
	object := jsontext.Value(form.Payload(body.Content))
	if !object.IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) || len(fields) != 1 {
		s.body = fieldMap(fields)
		return
	}
	// A filter sees the wrapped object's members beside the form's one field. Of
	// two members with one name the later counts, so the object's own payload wins.
	merged, _ := jsontext.AppendQuote([]byte(`{"payload":`), fields[0].Values[0]) // It replaces what is not UTF-8.
	members := bytes.TrimSpace(object[1:])
	if len(members) > len("}") {
		merged = append(merged, ',')
	}
	merged = append(merged, members...)
	s.document.root.raw = merged
}

// fieldMap gives each name its value, or a list if it has several.
func fieldMap(fields []view.Field) ref.Val {
	values := make(map[string]any, len(fields))
	for _, field := range fields {
		if len(field.Values) == 1 {
			values[field.Name] = field.Values[0]
		} else {
			values[field.Name] = field.Values
		}
	}
	return types.NewStringInterfaceMap(types.DefaultTypeAdapter, values)
}
