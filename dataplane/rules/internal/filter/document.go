package filter

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"
)

// usualMembers is how many members are gathered on the stack.
const usualMembers = 128

var errInvalidJSON = errors.New("the body is not valid JSON")

// document is a JSON body that is taken apart one level at a time, and only
// along the paths that filters follow.
type document struct {
	root    node
	meter   *meter
	decoder jsontext.Decoder
}

// node is a JSON value, with its CEL value once that has been needed.
type node struct {
	raw   []byte
	value ref.Val
}

func (d *document) forget() { d.root.value = nil }

// NativeToValue is how CEL's lists and maps reach their members.
func (d *document) NativeToValue(native any) ref.Val {
	if n, isNode := native.(*node); isNode {
		return d.valueOf(n)
	}
	return types.DefaultTypeAdapter.NativeToValue(native)
}

func (d *document) valueOf(n *node) ref.Val {
	if n.value != nil {
		return n.value
	}
	d.meter.spendOnParsing(int64(len(n.raw) / bytesPerUnit))
	d.decoder.Reset(bytes.NewBuffer(n.raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	value, err := d.decode(n.raw)
	if _, end := d.decoder.ReadToken(); err != nil || !errors.Is(end, io.EOF) {
		value = types.WrapErr(errInvalidJSON)
	}
	n.value = value
	return value
}

func (d *document) decode(raw []byte) (ref.Val, error) {
	token, err := d.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return d.decodeObject(raw)
	case '[':
		return d.decodeArray(raw)
	case '"':
		return types.String(token.String()), nil
	case '0':
		return number(token.String()), nil
	case 'n':
		return types.NullValue, nil
	default:
		return types.Bool(token.Bool()), nil
	}
}

func (d *document) decodeObject(raw []byte) (ref.Val, error) {
	// All the names share one string, as the members share one slice.
	names, ends := make([]byte, 0, 2<<10), make([]int, 0, usualMembers)
	nodes, err := d.readMembers(raw, '}', func() error {
		quoted, err := d.decoder.ReadValue()
		if err == nil {
			names, _ = jsontext.AppendUnquote(names, quoted) // It replaces what is not UTF-8.
			ends = append(ends, len(names))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	members, text, start := make(map[string]any, len(nodes)), string(names), 0
	for i, end := range ends {
		members[text[start:end]], start = &nodes[i], end
	}
	return types.NewStringInterfaceMap(d, members), nil
}

func (d *document) decodeArray(raw []byte) (ref.Val, error) {
	nodes, err := d.readMembers(raw, ']', func() error { return nil })
	items := make([]any, len(nodes))
	for i := range nodes {
		items[i] = &nodes[i]
	}
	return types.NewList(d, items), err
}

// readMembers checks each value up to a closing bracket, and passes over it.
func (d *document) readMembers(raw []byte, closing jsontext.Kind, readName func() error) ([]node, error) {
	nodes := make([]node, 0, usualMembers)
	for d.decoder.PeekKind() != closing {
		d.meter.spendOnParsing(stepCost)
		if err := readName(); err != nil {
			return nil, err
		}
		value, err := d.decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		end := int(d.decoder.InputOffset())
		nodes = append(nodes, node{raw: raw[end-len(value) : end]})
	}
	_, err := d.decoder.ReadToken()
	return append([]node(nil), nodes...), err
}

// number keeps every digit of an integer: as text, if it does not fit in 64 bits.
func number(text string) ref.Val {
	signed, err := strconv.ParseInt(text, 10, 64)
	if err == nil {
		return types.Int(signed)
	}
	if unsigned, err := strconv.ParseUint(text, 10, 64); err == nil {
		return types.Uint(unsigned)
	}
	if !strings.ContainsAny(text, ".eE") {
		return types.String(text)
	}
	double, _ := strconv.ParseFloat(text, 64) // One that is out of range is infinite.
	return types.Double(double)
}
