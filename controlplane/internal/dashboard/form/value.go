package form

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/controlplane/internal/dashboard/words"
)

// locate returns the field at a path and the message that holds it. With create, it makes the messages on the way.
func locate(message protoreflect.Message, path string, create bool) (protoreflect.Message, protoreflect.FieldDescriptor) {
	name, rest, nested := strings.Cut(path, ".")
	descriptor := message.Descriptor().Fields().ByTextName(name)
	switch {
	case !nested:
		return message, descriptor
	case create:
		return locate(message.Mutable(descriptor).Message(), rest, create)
	}
	return locate(message.Get(descriptor).Message(), rest, create)
}

// pairSeparator is what stands between a map's key and its value.
func (field *Field) pairSeparator() string {
	if field.Path == "headers" {
		return ": "
	}
	return "="
}

// listSeparator is what stands between the items of a list.
func (field *Field) listSeparator() string {
	if field.Control == Area {
		return "\n"
	}
	return ", "
}

func (field *Field) write(parent protoreflect.Message, descriptor protoreflect.FieldDescriptor) string {
	var items []string
	switch value := parent.Get(descriptor); {
	case !parent.Has(descriptor):
	case descriptor.IsMap():
		for key, entry := range value.Map().Range {
			items = append(items, key.String()+field.pairSeparator()+entry.String())
		}
		slices.Sort(items)
	case descriptor.IsList():
		for i := range value.List().Len() {
			items = append(items, writeOne(descriptor, value.List().Get(i)))
		}
	case field.Control == Checkbox && !value.Bool():
	default:
		return writeOne(descriptor, value)
	}
	return strings.Join(items, field.listSeparator())
}

func writeOne(descriptor protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch descriptor.Kind() {
	case protoreflect.EnumKind:
		if known := descriptor.Enum().Values().ByNumber(value.Enum()); known != nil && known.Number() != 0 {
			return words.Slug(known)
		}
		return ""
	case protoreflect.MessageKind:
		span, _ := value.Message().Interface().(*durationpb.Duration)
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(span.AsDuration().String())
	}
	return value.String()
}

func (field *Field) read(message protoreflect.Message, text string) error {
	blank := strings.TrimSpace(text) == ""
	parent, descriptor := locate(message, field.Path, !blank)
	if !parent.IsValid() {
		return nil
	}
	defer prune(message, field.Path)
	parent.Clear(descriptor)
	if field.Control != Code {
		text = strings.TrimSpace(text)
	}
	switch {
	case blank && field.Control == Checkbox && parent == message:
		parent.Set(descriptor, protoreflect.ValueOfBool(false)) // Cleared, it would be its default, which may be true.
	case blank:
	case descriptor.IsMap():
		return field.readMap(parent.Mutable(descriptor).Map(), text)
	case descriptor.IsList():
		for item := range strings.SplitSeq(text, field.listSeparator()[:1]) {
			if item = strings.TrimSpace(item); item == "" {
				continue
			}
			value, err := readOne(descriptor, item)
			if err != nil {
				return err
			}
			parent.Mutable(descriptor).List().Append(value)
		}
	default:
		value, err := readOne(descriptor, text)
		if err != nil {
			return err
		}
		parent.Set(descriptor, value)
	}
	return nil
}

// prune removes a nested message whose last field was cleared.
func prune(message protoreflect.Message, path string) {
	name, _, nested := strings.Cut(path, ".")
	descriptor := message.Descriptor().Fields().ByTextName(name)
	if nested && proto.Size(message.Get(descriptor).Message().Interface()) == 0 {
		message.Clear(descriptor)
	}
}

func (field *Field) readMap(entries protoreflect.Map, text string) error {
	for number, line := range strings.Split(text, "\n") {
		name, value, paired := strings.Cut(line, field.pairSeparator()[:1])
		key := protoreflect.ValueOfString(strings.TrimSpace(name)).MapKey()
		switch {
		case strings.TrimSpace(line) == "":
			continue
		case !paired:
			return fmt.Errorf("line %d must have the form name%svalue", number+1, field.pairSeparator())
		case entries.Has(key):
			return fmt.Errorf("line %d repeats %.64q", number+1, key.String())
		}
		entries.Set(key, protoreflect.ValueOfString(strings.TrimSpace(value)))
	}
	return nil
}

func readOne(descriptor protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	not := func(what string, err error) error {
		if err != nil {
			return fmt.Errorf("%.64q is not %s", text, what)
		}
		return nil
	}
	switch descriptor.Kind() {
	case protoreflect.BoolKind:
		on, err := strconv.ParseBool(text)
		return protoreflect.ValueOfBool(on), not("true or false", err)
	case protoreflect.Int32Kind:
		n, err := strconv.ParseInt(text, 10, 32)
		return protoreflect.ValueOfInt32(int32(n)), not("a whole number up to 2,147,483,647", err)
	case protoreflect.DoubleKind:
		n, err := strconv.ParseFloat(text, 64)
		return protoreflect.ValueOfFloat64(n), not("a number", err)
	case protoreflect.EnumKind:
		number, err := EnumNumber(descriptor.Enum(), text)
		return protoreflect.ValueOfEnum(number), err
	case protoreflect.MessageKind:
		if descriptor.Message().FullName() == "google.protobuf.Timestamp" {
			at, err := words.ParseTime(text)
			return protoreflect.ValueOfMessage(at.ProtoReflect()), err
		}
		span, err := time.ParseDuration(text)
		return protoreflect.ValueOfMessage(durationpb.New(span).ProtoReflect()), not("a duration like 30s, 5m or 24h", err)
	}
	return protoreflect.ValueOfString(text), nil
}

// EnumNumber returns the value of one of an enum's Options.
func EnumNumber(enum protoreflect.EnumDescriptor, slug string) (protoreflect.EnumNumber, error) {
	var known []string
	for i, option := range Options(enum) {
		if option.Value == slug {
			return enum.Values().Get(i + 1).Number(), nil
		}
		known = append(known, option.Value)
	}
	return 0, fmt.Errorf("%.64q is not one of %s", slug, strings.Join(known, ", "))
}
