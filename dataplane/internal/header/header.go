// Package header works on header blocks: "Name: value\r\n" repeated, which is how headers are
// both stored and sent. Unlike a map, a block keeps letter case, order and repeats.
package header

import (
	"bytes"
	"fmt"
	"iter"
	"strings"
)

// Text is a header's name or value, in whichever form the caller has it.
type Text interface{ ~string | ~[]byte }

// All yields each name and value in order, as slices of block.
func All(block []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := block; len(rest) > 0; {
			var line []byte
			line, rest = cutLine(rest)
			colon := bytes.IndexByte(line, ':')
			if colon > 0 && !yield(line[:colon], trim(line[colon+1:])) {
				return
			}
		}
	}
}

// Get returns the first value of the named header, whatever its letter case.
func Get(block []byte, name string) ([]byte, bool) {
	for candidate, value := range All(block) {
		if Is(candidate, name) {
			return value, true
		}
	}
	return nil, false
}

// Append adds one header to dst. The name must be valid. Control characters in the value become
// spaces, so that no value can start a header of its own.
func Append(dst []byte, name, value string) []byte {
	dst = append(append(dst, name...), ": "...)
	return append(AppendValue(dst, value), "\r\n"...)
}

// AppendValue adds a bare value to dst, with spaces in place of control characters.
func AppendValue[T Text](dst []byte, value T) []byte {
	start := len(dst)
	dst = append(dst, value...)
	for i := start; i < len(dst); i++ {
		if isControl(dst[i]) {
			dst[i] = ' '
		}
	}
	return dst
}

// AppendField adds a header that is known to be valid, such as one that All yielded.
func AppendField(dst, name, value []byte) []byte {
	dst = append(append(dst, name...), ": "...)
	return append(append(dst, value...), "\r\n"...)
}

// Check reports why a user may not set a header. The error never quotes the value.
func Check(name, value string) error {
	switch {
	case !ValidName(name):
		return fmt.Errorf("%.64q is not a header name: use letters, digits and %s", name, nameSymbols)
	case IsHopByHop(name):
		return fmt.Errorf("header %q belongs to the connection and cannot be set", name)
	case !ValidValue(value):
		return fmt.Errorf("the value of header %.64q holds a line break or another control character", name)
	}
	return nil
}

const nameSymbols = "!#$%&'*+-.^_`|~"

// ValidName reports whether name is an HTTP token, as header names and methods must be.
func ValidName[T Text](name T) bool {
	for i := range len(name) {
		c := name[i]
		plain := c|0x20-'a' < 26 || c == '-' || c-'0' < 10
		if !plain && strings.IndexByte(nameSymbols, c) < 0 {
			return false
		}
	}
	return len(name) > 0
}

// ValidValue reports whether value is free of control characters other than tab.
func ValidValue[T Text](value T) bool {
	for i := range len(value) {
		if isControl(value[i]) {
			return false
		}
	}
	return true
}

// Is reports whether two names are equal but for ASCII letter case.
func Is[A, B Text](a A, b B) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if a[i] != b[i] && lower(a[i]) != lower(b[i]) {
			return false
		}
	}
	return true
}

// IsHopByHop reports whether a header describes one connection or the framing of one message,
// and so must never be copied to another.
func IsHopByHop[T Text](name T) bool {
	var buffer [len("proxy-authorization")]byte
	if len(name) > len(buffer) {
		return false
	}
	switch string(appendLower(buffer[:0], name)) {
	case "host", "content-length", "expect", "connection", "keep-alive", "te", "trailer",
		"transfer-encoding", "upgrade", "proxy-connection", "proxy-authenticate", "proxy-authorization":
		return true
	}
	return false
}

func isControl(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func lower(c byte) byte {
	if c-'A' < 26 {
		return c | 0x20
	}
	return c
}

func appendLower[T Text](dst []byte, text T) []byte {
	for i := range len(text) {
		dst = append(dst, lower(text[i]))
	}
	return dst
}

func trim(text []byte) []byte {
	for len(text) > 0 && isBlank(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isBlank(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

// cutLine splits off the first line, which may end in CRLF, LF or nothing.
func cutLine(text []byte) (line, rest []byte) {
	line = text
	if end := bytes.IndexByte(text, '\n'); end >= 0 {
		line, rest = text[:end], text[end+1:]
	}
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	return line, rest
}

// DescribesBody reports whether the body cannot be read without this header.
func DescribesBody(name []byte) bool {
	return Is(name, "Content-Type") || Is(name, "Content-Encoding")
}
