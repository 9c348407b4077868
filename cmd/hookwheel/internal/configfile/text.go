package configfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/hookwheel/hookwheel/controlplane/secretcheck"
	"github.com/hookwheel/hookwheel/dataplane/mask"
)

// literalKey marks text that is meant as it is: {text: "$name"}.
const literalKey = "text"

// substitution is how most other tools' files name a variable. In a script or a
// description it may be meant as it is, and there quotes say so.
var substitution = regexp.MustCompile(`\$\{\w+`)

var errNotAReference = errors.New(`must be text, {env: NAME} or {file: PATH}; write text that starts with { as {text: "..."}`)

// needsLiteralKey reports whether text would be refused in a field unless it is
// marked with literalKey. Quotes are not enough where a credential belongs: people
// put them around variables too, and the mistake would not show.
func needsLiteralKey(field protoreflect.FieldDescriptor, text string) bool {
	// These two are not secret, but they come with an OAuth2 client's secret.
	isClientName := field.Name() == "client_id" || field.Name() == "audience"
	return (mask.IsCredentialSetting(field) || isClientName) && secretcheck.MayBePlaceholder(text)
}

// text reads a value that may be written out, or come from a variable or a file.
func (d *decoder) text(node *yaml.Node, path string, field protoreflect.FieldDescriptor) (text string, ok bool) {
	switch {
	case needsLiteralKey(field, node.Value):
		d.refuse(node, path, `looks like a variable, and none is replaced, in quotes or not; write {env: NAME} or {file: PATH}, with no quotes, for the whole value, or {text: "..."} to keep it as it is`)
		return "", false
	case isPlain(node) && substitution.MatchString(node.Value):
		d.refuse(node, path, "${...} is not replaced; write {env: NAME} for the whole value, or put the text in quotes to keep it")
		return "", false
	}
	if node.Kind != yaml.MappingNode {
		return d.scalar(node, path)
	}
	faults := len(d.faults)
	entries := d.pairs(node, path, 0)
	if len(d.faults) > faults || d.stopped {
		return "", false
	}
	if len(entries) == 1 && entries[0].key.Value == literalKey {
		if node = d.open(entries[0].value, path); node == nil {
			return "", false
		}
		return d.scalar(node, path)
	}
	text, err := d.resolve(entries)
	if err != nil {
		d.refuse(node, path, "%v", err)
		return "", false
	}
	// A file of several lines is a script or a certificate. A private key is
	// one too, but its field is always hidden.
	if entries[0].key.Value == "env" || !strings.Contains(text, "\n") {
		d.file.SecretFields = append(d.file.SecretFields, path)
	}
	return text, d.spend(node, path, 0, len(text))
}

// resolve returns what a reference names, without the white space around it.
func (d *decoder) resolve(entries []pair) (string, error) {
	if len(entries) != 1 {
		return "", errNotAReference
	}
	source, name := entries[0].key.Value, entries[0].value
	if name.Kind == yaml.AliasNode {
		name = name.Alias
	}
	switch {
	case name.Kind != yaml.ScalarNode || name.Value == "":
	case source == "env":
		return variable(name.Value)
	case source == "file":
		return d.include(name.Value)
	}
	return "", errNotAReference
}

func variable(name string) (string, error) {
	value, isSet := os.LookupEnv(name)
	// A variable that was filled from a file may have the file's byte order mark.
	switch value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF")); {
	case !isSet:
		return "", fmt.Errorf("the environment variable %s is not set", name)
	case value == "":
		return "", fmt.Errorf("the environment variable %s is empty", name)
	case !utf8.ValidString(value):
		return "", fmt.Errorf("the environment variable %s is not UTF-8 text", name)
	}
	return value, nil
}

func (d *decoder) include(path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(d.dir, path)
	}
	if _, known := d.included[path]; !known {
		text, err := d.files.Text(path)
		if err != nil {
			return "", err
		}
		d.included[path] = strings.TrimSpace(text)
	}
	return d.included[path], nil
}
