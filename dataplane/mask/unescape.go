package mask

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// longestEscape is the length of a surrogate pair in JSON.
	longestEscape = len(`\ud83d\ude00`)
	// maxUnescapings covers, for example, a URL in JSON that is quoted in other JSON.
	maxUnescapings = 3
)

// unescaped is a text that has had some of its escapes undone.
type unescaped struct {
	text []byte
	// offsets gives the place in the original of each byte, and of the end. It
	// is nil if text is the original.
	offsets []int32
}

// offset returns the place in the original of the text's byte i.
func (u *unescaped) offset(i int) int {
	if u.offsets == nil {
		return i
	}
	return int(u.offsets[i])
}

// unescape sets u to from, with one level of the escapes of URLs, forms, JSON and
// HTML undone. It reports whether there were any. The standard library's decoders
// would not do: each wants a whole valid document, and none says where a byte came from.
func (u *unescaped) unescape(from *unescaped) (changed bool) {
	u.text, u.offsets = u.text[:0], u.offsets[:0]
	copied := 0
	for i := 0; i < len(from.text); i++ {
		if !startsEscape(from.text[i]) {
			continue
		}
		var buffer [utf8.UTFMax]byte
		if meaning, length := appendUnescaped(buffer[:0], from.text[i:]); length > 0 {
			u.copy(from, copied, i)
			for _, c := range meaning {
				u.text, u.offsets = append(u.text, c), append(u.offsets, int32(from.offset(i)))
			}
			copied = i + length
			i = copied - 1
		}
	}
	if copied == 0 {
		return false
	}
	u.copy(from, copied, len(from.text))
	u.offsets = append(u.offsets, int32(from.offset(len(from.text))))
	return true
}

// copy adds the bytes of from that lie between start and end.
func (u *unescaped) copy(from *unescaped, start, end int) {
	u.text = append(u.text, from.text[start:end]...)
	for i := start; i < end; i++ {
		u.offsets = append(u.offsets, int32(from.offset(i)))
	}
}

// startsEscape reports whether c is the first byte of an escape that unescape knows.
func startsEscape(c byte) bool { return c == '%' || c == '\\' || c == '&' || c == '+' }

// appendUnescaped adds the meaning of the escape that text starts with, and
// returns the escape's length. That is 0 if text starts with none.
func appendUnescaped(dst, text []byte) (_ []byte, length int) {
	switch text[0] {
	case '+':
		return append(dst, ' '), 1
	case '%':
		if value, ok := hexAfter(text, "%", 2); ok {
			return append(dst, byte(value)), len("%00")
		}
	case '\\':
		return appendUnescapedJSON(dst, text)
	case '&':
		return appendUnescapedHTML(dst, text)
	}
	return dst, 0
}

func appendUnescapedJSON(dst, text []byte) (_ []byte, length int) {
	const unitLength = len(`\u0000`)
	if first, ok := hexAfter(text, `\u`, 4); ok {
		if second, ok := hexAfter(text[unitLength:], `\u`, 4); ok && utf16.IsSurrogate(first) {
			return utf8.AppendRune(dst, utf16.DecodeRune(first, second)), 2 * unitLength
		}
		return utf8.AppendRune(dst, first), unitLength
	}
	const letters, meanings = `"'\/nrt`, "\"'\\/\n\r\t"
	if len(text) > 1 {
		if i := strings.IndexByte(letters, text[1]); i >= 0 {
			return append(dst, meanings[i]), len(`\n`)
		}
	}
	return dst, 0
}

var namedEntities = map[string]byte{"amp": '&', "lt": '<', "gt": '>', "quot": '"', "apos": '\''}

func appendUnescapedHTML(dst, text []byte) (_ []byte, length int) {
	name, _, closed := bytes.Cut(text[1:min(len(text), longestEscape)], []byte(";"))
	if !closed {
		return dst, 0
	}
	length = len(name) + len("&;")
	if meaning, known := namedEntities[string(name)]; known {
		return append(dst, meaning), length
	}
	if startsWith(name, "#x") {
		if value, ok := hexAfter(name[len("#x"):], "", len(name)-len("#x")); ok {
			return utf8.AppendRune(dst, value), length
		}
	} else if startsWith(name, "#") {
		if value, err := strconv.ParseInt(string(name[1:]), 10, 32); err == nil {
			return utf8.AppendRune(dst, rune(value)), length
		}
	}
	return dst, 0
}

// hexAfter reads a number of exactly so many digits that follows prefix.
func hexAfter(text []byte, prefix string, digits int) (value rune, ok bool) {
	if len(text) < len(prefix)+digits || string(text[:len(prefix)]) != prefix {
		return 0, false
	}
	for _, c := range text[len(prefix):][:digits] {
		switch {
		case c-'0' < 10:
			value = value<<4 | rune(c-'0')
		case c|0x20-'a' < 6:
			value = value<<4 | rune(c|0x20-'a'+10)
		default:
			return 0, false
		}
	}
	return value, true
}
