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
)

// substitution is how other tools' files name a variable. Taken as text, it
// would become the secret.
var substitution = regexp.MustCompile(`\$\{\w+`)

var errNotAReference = errors.New("must be text, {env: NAME} or {file: PATH}; put text that starts with { in quotes")

// text reads a value that may be written out, or come from a variable or a file.
func (d *decoder) text(node *yaml.Node, path string) (text string, ok bool) {
	if isPlain(node) && substitution.MatchString(node.Value) {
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
	switch value = strings.TrimSpace(value); {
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
