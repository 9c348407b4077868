package fields

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
)

func (b *binding) parse(texts []string) (Edit, error) {
	field := b.field()
	// An empty value is most often a shell variable that was never set. Taken as
	// it is, it would select everything, or the default project.
	if slices.Contains(texts, "") {
		return Edit{}, errors.New("the value is empty")
	}
	if !utf8.ValidString(strings.Join(texts, " ")) {
		return Edit{}, errors.New("the value is not UTF-8 text")
	}
	if field.IsMap() {
		pairs, err := readPairs(texts, isHeaders(field))
		return Edit{steps: b.steps, change: setEntries(pairs)}, err
	}
	if field.Message() != nil && typeName(field) == "bool" {
		if chosen, _ := strconv.ParseBool(texts[0]); !chosen {
			return Edit{}, errors.New("it takes no value")
		}
		return Edit{steps: b.steps, change: chooseMessage}, nil
	}
	if field.IsList() && !b.whole {
		texts = strings.Split(strings.Join(texts, ","), ",")
		for i := range texts {
			if texts[i] = strings.TrimSpace(texts[i]); texts[i] == "" {
				return Edit{}, errors.New("the list has an empty item")
			}
		}
	}
	values := make([]protoreflect.Value, len(texts))
	for i, text := range texts {
		var err error
		if values[i], err = b.parseValue(text); err != nil {
			return Edit{}, err
		}
	}
	return Edit{steps: b.steps, change: setValues(values)}, nil
}

// Value reads one value of a field, or one item of a list, as its flag would.
func Value(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	return (&binding{steps: []protoreflect.FieldDescriptor{field}}).parseValue(text)
}

func (b *binding) parseValue(text string) (protoreflect.Value, error) {
	switch field := b.field(); typeName(field) {
	case "bool":
		value, err := strconv.ParseBool(text)
		if err != nil {
			err = fmt.Errorf("%q is neither true nor false", text)
		}
		return protoreflect.ValueOfBool(value), err
	case "int":
		return parseInteger(field.Kind(), text)
	case "number":
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			err = fmt.Errorf("%q is not a number such as 100 or 0.5", text)
		}
		return protoreflect.ValueOfFloat64(value), err
	case "choice":
		return parseEnum(field.Enum(), text)
	case "duration":
		duration, err := input.Duration(text)
		return protoreflect.ValueOfMessage(durationpb.New(duration).ProtoReflect()), err
	case "time":
		moment, err := input.Time(text, time.Now(), b.direction)
		return protoreflect.ValueOfMessage(timestamppb.New(moment).ProtoReflect()), err
	}
	return protoreflect.ValueOfString(text), nil
}

// typeName is how help shows a field's value.
func typeName(field protoreflect.FieldDescriptor) string {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return "bool"
	case protoreflect.Int32Kind, protoreflect.Uint32Kind, protoreflect.Int64Kind:
		return "int"
	case protoreflect.DoubleKind:
		return "number"
	case protoreflect.EnumKind:
		return "choice"
	case protoreflect.MessageKind:
		switch field.Message().Name() {
		case "Duration":
			return "duration"
		case "Timestamp":
			return "time"
		}
		if !field.IsMap() && !field.IsList() { // Its flag only turns it on.
			return "bool"
		}
	}
	return "text"
}

// No integer that the API takes is negative.
func parseInteger(kind protoreflect.Kind, text string) (protoreflect.Value, error) {
	most := int64(math.MaxInt32)
	if kind == protoreflect.Int64Kind {
		most = math.MaxInt64
	}
	value, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err != nil || value < 0 || value > most:
		return protoreflect.Value{}, fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
	case kind == protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(value)), nil
	case kind == protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32(uint32(value)), nil
	}
	return protoreflect.ValueOfInt64(value), nil
}

func parseEnum(enum protoreflect.EnumDescriptor, text string) (protoreflect.Value, error) {
	name := strings.ReplaceAll(text, "-", "_")
	for i := range enum.Values().Len() {
		value := enum.Values().Get(i)
		if value.Number() != 0 && (strings.EqualFold(name, show.Enum(enum, value.Number())) || strings.EqualFold(name, string(value.Name()))) {
			return protoreflect.ValueOfEnum(value.Number()), nil
		}
	}
	return protoreflect.Value{}, fmt.Errorf("%q is not one of %s", text, strings.Join(enumNames(enum), ", "))
}

func enumNames(enum protoreflect.EnumDescriptor) (names []string) {
	for i := range enum.Values().Len() {
		if name := show.Enum(enum, enum.Values().Get(i).Number()); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Pair is a header or a label.
type Pair struct{ Name, Value string }

// Headers reads "Name: value" or "Name=value" from each line of texts.
func Headers(texts []string) ([]Pair, error) { return readPairs(texts, true) }

// readPairs never quotes a value, which may be a credential.
func readPairs(texts []string, headers bool) (pairs []Pair, err error) {
	separators, form := "=", "name=value"
	if headers {
		separators, form = ":=", "Name: value"
	}
	seen := map[string]bool{}
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		at := strings.IndexAny(line, separators)
		if at <= 0 {
			return nil, fmt.Errorf("item %d does not have the form %q", len(pairs)+1, form)
		}
		pair := Pair{Name: strings.TrimSpace(line[:at]), Value: strings.TrimSpace(line[at+1:])}
		key := pair.Name
		if headers {
			key = strings.ToLower(key)
		}
		if seen[key] {
			return nil, fmt.Errorf("%q is given twice", pair.Name)
		}
		seen[key] = true
		pairs = append(pairs, pair)
	}
	return pairs, nil
}
