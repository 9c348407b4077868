package attempt

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// maxItemDepth is how deeply an item's JSON may nest. Some parsers refuse a document that is
// over 100 levels deep, and the batch adds three of its own.
const maxItemDepth = 96

// isPortableJSON reports whether text is one JSON value that strict parsers take too: it is UTF-8, escapes
// no half of a surrogate pair, and nests at most maxItemDepth deep. The libraries have no such limit on
// the depth, and with them this check cost more than all else that a batch does for an event.
func isPortableJSON(text []byte) bool {
	return skipSpace(text, skipValue(text, skipSpace(text, 0), maxItemDepth)) == len(text)
}

// invalid is what each skip function returns in place of the offset after what it skips. It is
// past the end of any text, so the steps that follow fail too.
const invalid = 1 << 30

// byteAt returns 0, which JSON has nowhere, past the end.
func byteAt(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func skipSpace(text []byte, i int) int {
	for uint(i) < uint(len(text)) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\t' || text[i] == '\r') {
		i++
	}
	return i
}

func skipValue(text []byte, i, depthLeft int) int {
	switch byteAt(text, i) {
	case '"':
		return skipString(text, i+1)
	case '{':
		return skipMembers(text, i+1, '}', depthLeft-1)
	case '[':
		return skipMembers(text, i+1, ']', depthLeft-1)
	case 't':
		return skipWord(text, i, "true")
	case 'f':
		return skipWord(text, i, "false")
	case 'n':
		return skipWord(text, i, "null")
	}
	return skipNumber(text, i)
}

// skipMembers starts after the opening of an object or an array.
func skipMembers(text []byte, i int, closing byte, depthLeft int) int {
	if i = skipSpace(text, i); depthLeft < 0 {
		return invalid
	} else if byteAt(text, i) == closing {
		return i + 1
	}
	for {
		if closing == '}' {
			if byteAt(text, i) != '"' {
				return invalid
			}
			if i = skipSpace(text, skipString(text, i+1)); byteAt(text, i) != ':' {
				return invalid
			}
			i = skipSpace(text, i+1)
		}
		switch i = skipSpace(text, skipValue(text, i, depthLeft)); byteAt(text, i) {
		case ',':
			i = skipSpace(text, i+1)
		case closing:
			return i + 1
		default:
			return invalid
		}
	}
}

func skipWord(text []byte, i int, word string) int {
	if !bytes.HasPrefix(text[i:], []byte(word)) {
		return invalid
	}
	return i + len(word)
}

func skipNumber(text []byte, i int) int {
	if byteAt(text, i) == '-' {
		i++
	}
	if byteAt(text, i) == '0' {
		i++
	} else {
		i = skipDigits(text, i)
	}
	if byteAt(text, i) == '.' {
		i = skipDigits(text, i+1)
	}
	if c := byteAt(text, i); c != 'e' && c != 'E' {
		return i
	}
	if c := byteAt(text, i+1); c == '+' || c == '-' {
		i++
	}
	return skipDigits(text, i+1)
}

// skipDigits needs at least one.
func skipDigits(text []byte, start int) int {
	i := start
	for byteAt(text, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

// skipString starts after the opening quote.
func skipString(text []byte, i int) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for {
		// Eight bytes at a time, this finds the first that is a quote, a backslash, a control character or not ASCII.
		for ; i <= len(text)-8; i += 8 {
			word := binary.LittleEndian.Uint64(text[i:])
			if found := (word | (word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) & highBits; found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
		}
		switch c := byteAt(text, i); {
		case c == '"':
			return i + 1
		case c == '\\':
			i = skipEscape(text, i)
		case c < ' ':
			return invalid
		case c < utf8.RuneSelf:
			i++
		default:
			_, size := utf8.DecodeRune(text[i:])
			if size == 1 {
				return invalid
			}
			i += size
		}
	}
}

func skipEscape(text []byte, i int) int {
	const unitLength = len(`\u0000`)
	switch byteAt(text, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	}
	switch unit := escapedUnit(text, i); {
	case unit < 0:
		return invalid
	case !utf16.IsSurrogate(unit):
		return i + unitLength
	case utf16.DecodeRune(unit, escapedUnit(text, i+unitLength)) == utf8.RuneError:
		return invalid
	}
	return i + 2*unitLength
}

// escapedUnit returns the number in an escape of the form \u0000, or -1.
func escapedUnit(text []byte, i int) rune {
	if i+6 > len(text) || text[i] != '\\' || text[i+1] != 'u' {
		return -1
	}
	unit, err := strconv.ParseUint(string(text[i+2:i+6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}
