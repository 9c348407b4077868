package fields

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
)

// Set is the field flags of one command.
type Set struct {
	root     protoreflect.MessageDescriptor
	bindings []*binding
}

// binding only collects what was typed. Reading it comes later, because shell
// completion parses flags too, and must not wait for standard input.
type binding struct {
	Flag
	steps        []protoreflect.FieldDescriptor
	texts, files collected
}

func (b *binding) field() protoreflect.FieldDescriptor { return b.steps[len(b.steps)-1] }

type collected struct {
	values     []string
	typeName   string
	repeatable bool
}

// Repeatable reports whether the flag's field holds more than one value.
func (c *collected) Repeatable() bool { return c.repeatable }

func (c *collected) Set(text string) error { c.values = append(c.values, text); return nil }
func (c *collected) String() string        { return strings.Join(c.values, ",") }
func (c *collected) Type() string          { return c.typeName }

// Bind adds flags to command. It panics if root lacks one of their fields.
func Bind(command *cobra.Command, root protoreflect.MessageDescriptor, flags []Flag) *Set {
	set, aliases := &Set{root: root}, map[string]string{}
	for _, flag := range flags {
		b := &binding{Flag: flag, steps: mustResolve(root, flag.path)}
		b.register(command)
		set.bindings = append(set.bindings, b)
		aliases[flag.alias] = flag.name
	}
	command.Flags().SortFlags = false
	command.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if better, ok := aliases[name]; ok {
			name = better
		}
		return pflag.NormalizedName(name)
	})
	return set
}

func (b *binding) register(command *cobra.Command) {
	flags, field, usage := command.Flags(), b.field(), b.usage
	if b.fileOnly {
		flags.Var(&b.files, b.name, usage)
		return
	}
	if field.Enum() != nil {
		usage += ": " + strings.Join(enumNames(field.Enum()), ", ")
	}
	var note string
	if field.Cardinality() == protoreflect.Repeated {
		b.texts.repeatable, b.files.repeatable, note = true, true, " (repeatable)"
	}
	b.texts.typeName = typeName(field)
	flag := flags.VarPF(&b.texts, b.name, "", usage+note)
	switch {
	case b.texts.typeName == "bool":
		flag.NoOptDefVal = "true"
	case field.Enum() != nil:
		cobra.CheckErr(command.RegisterFlagCompletionFunc(b.name, cobra.FixedCompletions(enumNames(field.Enum()), cobra.ShellCompDirectiveNoFileComp)))
	case b.fileTwin:
		flags.Var(&b.files, b.name+input.FileSuffix, "read --"+b.name+" from this `file`; - is stdin"+note)
	}
}

// Read parses the flags that were given, and reads the files that they name.
func (s *Set) Read(files *input.Files) (Edits, error) {
	var edits Edits
	chosen := choices{}
	for _, b := range s.bindings {
		texts, err := b.read(files)
		if err != nil {
			return nil, err
		}
		if len(texts) == 0 {
			continue
		}
		if err := chosen.add(b); err != nil {
			return nil, err
		}
		edit, err := b.parse(texts)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", b.name, err)
		}
		edits = append(edits, edit)
	}
	return edits, nil
}

// choices has, for each oneof, a flag that sets one of its members or a part of that.
type choices map[protoreflect.OneofDescriptor]*binding

func (c choices) add(b *binding) error {
	for _, step := range b.steps {
		oneof := step.ContainingOneof()
		if oneof == nil {
			continue
		}
		if other := c[oneof]; other != nil && !slices.Contains(other.steps, step) {
			return fmt.Errorf("give --%s or --%s, not both", other.name, b.name)
		}
		c[oneof] = b
	}
	return nil
}

func (b *binding) read(files *input.Files) ([]string, error) {
	texts, read := b.texts.values, files.Text
	fileFlag := strings.TrimSuffix(b.name, input.FileSuffix) + input.FileSuffix
	if !b.fileOnly && !b.field().IsMap() {
		if !b.multiline {
			read = files.Line
		}
		if len(texts) > 0 && len(b.files.values) > 0 {
			return nil, fmt.Errorf("give --%s or --%s, not both", b.name, fileFlag)
		}
	}
	for _, path := range b.files.values {
		text, err := read(path)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", fileFlag, err)
		}
		texts = append(texts, text)
	}
	return texts, nil
}

// Clearing returns the edit that resets something within the message at parent.
// The name is a field's or a flag's, and for a map may end in ".key".
func (s *Set) Clearing(parent, name string) (Edit, error) {
	// Fields first: "retry" is the whole policy, though --retry sets only its preset.
	path := parent + "." + strings.ReplaceAll(name, "-", "_")
	if slices.ContainsFunc(s.bindings, func(b *binding) bool { return b.path == path || strings.HasPrefix(b.path, path+".") }) {
		return Edit{steps: mustResolve(s.root, path), change: clearField}, nil
	}
	flag, key, hasKey := strings.Cut(name, ".")
	for _, b := range s.bindings {
		switch {
		case flag != b.name && flag != b.alias || !strings.HasPrefix(b.path, parent+"."):
		case !hasKey:
			return Edit{steps: b.steps, change: clearField}, nil
		case b.field().IsMap():
			return Edit{steps: b.steps, change: removeEntry(key)}, nil
		}
	}
	return Edit{}, fmt.Errorf("%q is not a setting: name a flag such as label, one entry such as label.team, or a group such as retry", name)
}

// Assign sets the field at path from an argument's text.
func Assign(message proto.Message, path, text string) error {
	b := binding{Flag: New(path, ""), steps: mustResolve(message.ProtoReflect().Descriptor(), path)}
	edit, err := b.parse([]string{text})
	if err != nil {
		return err
	}
	return Edits{edit}.Apply(message)
}

func mustResolve(root protoreflect.MessageDescriptor, path string) (steps []protoreflect.FieldDescriptor) {
	message := root
	for name := range strings.SplitSeq(path, ".") {
		field := message.Fields().ByTextName(name)
		if field == nil {
			panic(fmt.Sprintf("%s has no field %s", root.Name(), path))
		}
		steps, message = append(steps, field), field.Message()
	}
	return steps
}
