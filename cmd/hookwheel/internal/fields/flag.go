// Package fields binds command-line flags to the fields of the API's messages. A
// field's type decides how its flag is read, shown in help and completed.
package fields

import (
	"strings"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
)

// Flag describes the flag of one field.
type Flag struct {
	name, path, usage string
	// alias is the name that the field suggests, where the flag has a better one.
	alias     string
	direction input.Direction
	whole     bool
	// fileTwin adds --name-file; fileOnly leaves no other way.
	fileTwin, fileOnly bool
	multiline          bool
}

// New describes the flag of the field at path: "retry.max_attempts" gives
// --retry-max-attempts. A `word` in usage stands for the value in help.
func New(path, usage string) Flag {
	name := strings.NewReplacer(".", "-", "_", "-").Replace(path)
	return Flag{name: name, alias: name, path: path, usage: usage, direction: input.Past}
}

// Named gives the flag another name. The field's own still works.
func (f Flag) Named(name string) Flag {
	f.name = name
	return f
}

// Future makes a duration that stands for a time count forwards from now.
func (f Flag) Future() Flag {
	f.direction = input.Future
	return f
}

// Whole keeps the items of a list from being split at commas.
func (f Flag) Whole() Flag {
	f.whole = true
	return f
}

// Secret adds a second flag that reads the value from a file or standard input.
func (f Flag) Secret() Flag {
	f.fileTwin = true
	return f
}

// Source adds a second flag that reads the value, of any number of lines, from a file.
func (f Flag) Source() Flag {
	f.fileTwin, f.multiline = true, true
	return f
}

// File makes the flag take a file, whose text is the value.
func (f Flag) File() Flag {
	f.name += input.FileSuffix
	f.fileOnly = true
	return f
}

// Under returns flags for the same fields within the message at parent. Their
// names stay.
func Under(parent string, flags ...Flag) []Flag {
	moved := make([]Flag, len(flags))
	for i, flag := range flags {
		flag.path = parent + "." + flag.path
		moved[i] = flag
	}
	return moved
}
