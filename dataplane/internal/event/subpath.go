package event

import (
	"encoding/hex"
	"errors"
)

var (
	errRelativeSubPath = errors.New(`a sub-path must start with "/"`)
	errClimbingSubPath = errors.New(`a sub-path must not have a ".." segment, escaped or not`)
)

// CheckSubPath refuses a raw sub-path that some recipient could read as leaving its endpoint's
// path. Servers disagree on what separates segments, so there is no telling how deep "/a%2Fb/.."
// ends; every ".." segment is refused, wherever it stands.
func CheckSubPath(path []byte) error {
	if len(path) == 0 {
		return nil
	}
	if path[0] != '/' {
		return errRelativeSubPath
	}
	var buffer [256]byte
	dots, onlyDots := 0, true
	for _, c := range append(unescapeFully(buffer[:0], path), '/') {
		switch {
		case c == '/' || c == '\\' || c == ';' || c == '?' || c == '#' || c == 0:
			if dots == 2 && onlyDots {
				return errClimbingSubPath
			}
			// What follows the other terminators is still the same segment.
			dots, onlyDots = 0, c == '/' || c == '\\'
		case c == '.':
			dots++
		case c > ' ': // Some parsers strip blanks.
			onlyDots = false
		}
	}
	return nil
}

// unescapeFully adds to dst what is left of path after any number of proxies have each decoded
// it, carelessly. Decoding at the end of the output makes that one pass.
func unescapeFully(dst, path []byte) []byte {
	for _, c := range path {
		dst = append(dst, c)
		for {
			decoded, length := trailingEscape(dst)
			if length == 0 {
				break
			}
			dst = append(dst[:len(dst)-length], decoded)
		}
	}
	return dst
}

// trailingEscape decodes the %XX, %u00XX or overlong UTF-8 pair that text ends with, if any.
func trailingEscape(text []byte) (decoded byte, length int) {
	n := len(text)
	switch {
	case n >= 3 && text[n-3] == '%':
		length = 3
	case n >= 6 && text[n-6] == '%' && text[n-5]|0x20 == 'u' && text[n-4] == '0' && text[n-3] == '0':
		length = 6
	case n >= 2 && text[n-2]&0xfe == 0xc0 && text[n-1]&0xc0 == 0x80:
		return text[n-2]<<6 | text[n-1]&0x3f, 2
	default:
		return 0, 0
	}
	var out [1]byte
	if _, err := hex.Decode(out[:], text[n-2:]); err != nil {
		return 0, 0
	}
	return out[0], length
}
