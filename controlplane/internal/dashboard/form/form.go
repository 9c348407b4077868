// Package form binds an HTML form to the fields of an API message. It only
// converts between text and values: what is allowed is for the API to say.
package form

import (
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/words"
)

// ErrUnreadable means that some fields of a form now have an Error.
var ErrUnreadable = errors.New("some fields need to be corrected")

// Control is the kind of input that a field has.
type Control string

// The controls. A field with none gets the one that suits its type.
const (
	Text     Control = "text"
	Area     Control = "area"
	Code     Control = "code"
	Select   Control = "select"
	Checkbox Control = "checkbox"
	Time     Control = "datetime-local"
)

// Option is one choice of a Select.
type Option struct{ Value, Label string }

// Field is one input.
type Field struct {
	// Path names the message's field, such as "retry.max_attempts", and the input.
	Path                     string
	Label, Help, Placeholder string
	Control                  Control
	// Options are an enum's values unless they are given. Placeholder names the empty one.
	Options []Option
	// Suggest is the kind of object whose names the input offers.
	Suggest string
	// Wide takes a whole row.
	Wide bool
	// Value and Error are set by the Form's methods.
	Value, Error string
}

// Section is a group of fields.
type Section struct {
	Title, Help string
	Fields      []Field
	// Open sections show their fields at once. One with an error always does.
	Open bool
}

// Form is the inputs for one message.
type Form struct {
	Sections []Section
}

// New returns a form that shows the values of message.
func New(message proto.Message, sections ...Section) *Form {
	f := &Form{sections}
	for _, field := range f.fields() {
		parent, descriptor := locate(message.ProtoReflect(), field.Path, false)
		field.chooseControl(descriptor)
		field.Value = field.write(parent, descriptor)
	}
	return f
}

func (f *Form) fields() iter.Seq2[*Section, *Field] {
	return func(yield func(*Section, *Field) bool) {
		for s := range f.Sections {
			for i := range f.Sections[s].Fields {
				if !yield(&f.Sections[s], &f.Sections[s].Fields[i]) {
					return
				}
			}
		}
	}
}

func (field *Field) chooseControl(descriptor protoreflect.FieldDescriptor) {
	if enum := descriptor.Enum(); enum != nil && field.Options == nil {
		field.Options = Options(enum)
	}
	switch {
	case field.Control != "":
	case field.Options != nil:
		field.Control = Select
	case descriptor.IsMap():
		field.Control = Area
	case descriptor.Kind() == protoreflect.BoolKind:
		field.Control = Checkbox
	default:
		field.Control = Text
	}
}

// Options lists an enum's values, but for the unspecified one.
func Options(enum protoreflect.EnumDescriptor) (options []Option) {
	for i := 1; i < enum.Values().Len(); i++ {
		slug := words.Slug(enum.Values().Get(i))
		options = append(options, Option{slug, words.Label(slug)})
	}
	return options
}

// Read takes what was typed into the form, and into the message that it shows.
// A field whose text is as it was shown is left exactly as it is.
func (f *Form) Read(typed url.Values, message proto.Message) (err error) {
	chosen := make(map[string]*Field)
	for section, field := range f.fields() {
		text := lineFeeds(typed.Get(field.Path))
		var problem error
		if text != lineFeeds(field.Value) {
			problem = field.read(message.ProtoReflect(), text)
		}
		field.Value = text
		if choice := choiceOf(message, field.Path); choice != "" && strings.TrimSpace(text) != "" {
			if other := chosen[choice]; other != nil {
				problem = fmt.Errorf("give either this or “%s”, not both", other.Label)
			}
			chosen[choice] = field
		}
		if problem != nil {
			field.Error, section.Open, err = words.Sentence(problem.Error()), true, ErrUnreadable
		}
	}
	return err
}

// lineFeeds undoes what a browser does to the line ends in a text area.
func lineFeeds(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// choiceOf names the oneof that a field, or the message that holds it, belongs to.
func choiceOf(message proto.Message, path string) string {
	parent, _, _ := strings.Cut(path, ".")
	for _, member := range []string{parent, path} {
		_, descriptor := locate(message.ProtoReflect(), member, false)
		if oneof := descriptor.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			return string(oneof.FullName())
		}
	}
	return ""
}

// Blame shows an error of the API, "path: problem", beside the field that it
// names, and reports whether the form has that field.
func (f *Form) Blame(message string) bool {
	path, problem, _ := strings.Cut(message, ": ")
	path, item, _ := strings.Cut(path, "[")
	for section, field := range f.fields() {
		if strings.HasPrefix(field.Path+".", path+".") || strings.HasSuffix(path, "."+field.Path) {
			if field.Error, section.Open = words.Sentence(problem), true; item != "" {
				field.Error = message
			}
			return true
		}
	}
	return false
}

// Changes returns the update that turns before into after: the top-level fields
// to set, and the names of those to clear.
func Changes[M proto.Message](before, after M) (set M, cleared []string) {
	old, edited := before.ProtoReflect(), after.ProtoReflect()
	changes := edited.New()
	fields := edited.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case edited.Has(field) && (!old.Has(field) || !old.Get(field).Equal(edited.Get(field))):
			changes.Set(field, edited.Get(field))
		case !edited.Has(field) && old.Has(field):
			cleared = append(cleared, string(field.Name()))
		}
	}
	return changes.Interface().(M), cleared
}
