package fields

import "google.golang.org/protobuf/reflect/protoreflect"

// Value reads one value of a field, or one item of a list, as its flag would.
func Value(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	return (&binding{steps: []protoreflect.FieldDescriptor{field}}).parseValue(text)
}
