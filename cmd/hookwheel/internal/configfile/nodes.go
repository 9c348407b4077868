package configfile

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// This file turns YAML's nodes into plain lists, pairs and texts: it follows
// aliases and merge keys, within a budget.

const (
	// maxTextBytes is all that a server takes.
	maxTextBytes  = 32 << 20
	maxMergeDepth = 32
)

// budget is what aliases may still expand a file to. It grows with the file, so
// that a small one is refused at once and a large one may share its defaults.
type budget struct{ nodes, textBytes int }

func newBudget(fileBytes int) budget {
	const leastNodes, nodesPerByte, mostNodes = 100_000, 8, 20_000_000
	return budget{nodes: min(leastNodes+nodesPerByte*fileBytes, mostNodes), textBytes: maxTextBytes}
}

// spend reports whether decoding may go on.
func (d *decoder) spend(node *yaml.Node, path string, nodes, textBytes int) bool {
	if d.stopped {
		return false
	}
	d.budget.nodes, d.budget.textBytes = d.budget.nodes-nodes, d.budget.textBytes-textBytes
	if d.budget.nodes < 0 {
		d.refuse(node, path, "aliases expand to far more than the file holds; write the values out, or share fewer")
	} else if d.budget.textBytes < 0 {
		d.refuse(node, path, "with its aliases and files filled in, the configuration is over the limit of %d MiB; split it", maxTextBytes>>20)
	}
	d.stopped = d.stopped || d.budget.nodes < 0 || d.budget.textBytes < 0
	return !d.stopped
}

// open returns what a node stands for, or nil if it has been refused.
func (d *decoder) open(node *yaml.Node, path string) *yaml.Node {
	if !d.spend(node, path, 1, 0) {
		return nil
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch node.Tag {
	case "", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge", "!!seq", "!!map":
		return node
	}
	d.refuse(node, path, "YAML reads what starts with ! as a tag, and none is supported; put the value in quotes")
	return nil
}

func isNull(node *yaml.Node) bool  { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
func isEmpty(node *yaml.Node) bool { return isNull(node) && node.Value == "" }
func isPlain(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Style == 0 }

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's own entries, and then the merged ones that it does
// not override.
func (d *decoder) pairs(mapping *yaml.Node, path string, depth int) (pairs []pair) {
	if mapping.Kind != yaml.MappingNode {
		d.refuse(mapping, path, "must be lines of `name: value`, not %s", kindOf(mapping))
		return nil
	}
	var merged []pair
	lines := make(map[string]int)
	for entry := range slices.Chunk(mapping.Content, 2) {
		key, value := d.open(entry[0], path), entry[1]
		switch {
		case d.stopped:
			return nil
		case key == nil:
		case key.Kind != yaml.ScalarNode:
			d.refuse(key, path, "a name must be text, not %s; put text that starts with { or [ in quotes", kindOf(key))
		case isPlain(key) && isEmpty(value) && strings.Contains(key.Value, ":"):
			d.refuse(key, path, "a colon needs a space after it")
		case lines[key.Value] != 0:
			d.refuse(key, join(path, key.Value), "is given twice, also on line %d", lines[key.Value])
		case isPlain(key) && key.Value == "<<":
			merged, lines[key.Value] = d.merge(value, path, depth), key.Line
		default:
			pairs, lines[key.Value] = append(pairs, pair{key, value}), key.Line
		}
	}
	for _, entry := range merged {
		if lines[entry.key.Value] == 0 {
			pairs, lines[entry.key.Value] = append(pairs, entry), entry.key.Line
		}
	}
	return pairs
}

// merge returns the entries of one mapping, or of a list of them, in order.
func (d *decoder) merge(value *yaml.Node, path string, depth int) (merged []pair) {
	if depth == maxMergeDepth {
		d.refuse(value, path, "merge keys (<<) refer to themselves, or are nested more than %d deep", maxMergeDepth)
		d.stopped = true
	}
	if value = d.open(value, path); value == nil {
		return nil
	}
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range sources {
		if source = d.open(source, path); source != nil {
			merged = append(merged, d.pairs(source, path, depth+1)...)
		}
	}
	return merged
}

func kindOf(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	}
	return "a single value"
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func item(path string, index int) string { return fmt.Sprintf("%s[%d]", path, index) }
