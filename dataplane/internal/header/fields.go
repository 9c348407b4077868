package header

import (
	"bytes"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// ToFields copies a block into the API's form, without those headers whose name is not valid.
func ToFields(block []byte) (fields []*hookwheelv1.Header) {
	for name, value := range All(block) {
		if ValidName(name) {
			fields = append(fields, &hookwheelv1.Header{Name: string(name), Value: bytes.Clone(value)})
		}
	}
	return fields
}

// FromFields is the reverse of ToFields, for fields that may hold anything.
func FromFields(fields []*hookwheelv1.Header) (block []byte) {
	for _, field := range fields {
		if ValidName(field.GetName()) {
			block = Append(block, field.GetName(), string(field.GetValue()))
		}
	}
	return block
}
