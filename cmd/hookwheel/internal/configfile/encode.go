package configfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Format writes a configuration so that Read gives it back.
func Format(config *hookwheelv1.Config) ([]byte, error) {
	return yaml.Dump(messageNode(config.ProtoReflect()),
		yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1), yaml.WithQuotePreference(yaml.QuoteDouble))
}

func messageNode(message protoreflect.Message) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	known := message.Descriptor().Fields()
	for i := range known.Len() {
		if field := known.Get(i); message.Has(field) {
			node.Content = append(node.Content, plainNode(field.TextName()), fieldNode(field, message.Get(field)))
		}
	}
	return node
}

func fieldNode(field protoreflect.FieldDescriptor, value protoreflect.Value) *yaml.Node {
	switch {
	case field.IsMap():
		return entriesNode(field, value.Map())
	case field.IsList():
		node := &yaml.Node{Kind: yaml.SequenceNode}
		if !isGroup(field) {
			node.Style = yaml.FlowStyle
		}
		for i := range value.List().Len() {
			node.Content = append(node.Content, valueNode(field, value.List().Get(i)))
		}
		return node
	}
	return valueNode(field, value)
}

func entriesNode(field protoreflect.FieldDescriptor, entries protoreflect.Map) *yaml.Node {
	var names []string
	for key := range entries.Range {
		names = append(names, key.String())
	}
	slices.Sort(names)
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range names {
		node.Content = append(node.Content, textNode(name), valueNode(field, entries.Get(protoreflect.ValueOfString(name).MapKey())))
	}
	return node
}

func valueNode(field protoreflect.FieldDescriptor, value protoreflect.Value) *yaml.Node {
	switch typed := value.Interface().(type) {
	case string:
		if needsLiteralKey(field, typed) {
			literal := textNode(typed)
			literal.Style = yaml.DoubleQuotedStyle
			return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{plainNode(literalKey), literal}}
		}
		return textNode(typed)
	case protoreflect.EnumNumber:
		if typed == 0 {
			return plainNode("null")
		}
		return textNode(show.Enum(field.Enum(), typed))
	case protoreflect.Message:
		if duration, ok := typed.Interface().(*durationpb.Duration); ok {
			return plainNode(exactDuration(duration))
		}
		return messageNode(typed)
	}
	return plainNode(value.String())
}

// exactDuration prefers the short form, unless that is rounded.
func exactDuration(value *durationpb.Duration) string {
	short := show.Duration(value.AsDuration())
	if back, err := input.Duration(short); err == nil && back == value.AsDuration() {
		return short
	}
	return value.AsDuration().String()
}

func plainNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	isLines := strings.Contains(text, "\n")
	switch {
	case show.SafeLines(text) != text, isLines && strings.TrimLeft(text, " \t\n") != text:
		node.Style = yaml.DoubleQuotedStyle
	case isLines:
		node.Style = yaml.LiteralStyle
	case substitution.MatchString(text):
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
