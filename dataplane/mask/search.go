package mask

import "bytes"

// A long text is searched in windows, which bounds the memory that unescaping takes.
const (
	windowBytes = 256 << 10
	// overlapBytes is more than a secret takes, escapes included.
	overlapBytes = 32 << 10
)

// Mask returns text with each value in it masked, be it a credential or not, and
// escaped or not. If there is none, the result is text itself and nothing is allocated.
// If there were too many credentials to search for, all of a text is masked.
func (s *Secrets) Mask(text []byte) []byte {
	if s.lostCredential && len(text) >= minCredentialBytes {
		return []byte(Masked)
	}
	s.search(text, false)
	s.matches = append(s.matches, s.ordinaryMatches...)
	return replace(text, s.matches, whole)
}

// find returns the places of the credentials in a part of a response, valid until
// the next search. It notes whether masking them leaves an ordinary value to be read.
func (s *Secrets) find(text []byte, cut bool) []span {
	s.search(text, cut)
	s.unmasked = s.unmasked || !contain(s.matches, s.ordinaryMatches)
	return s.matches
}

// search finds the places of all values in text. If text is cut, it may end in
// the first part of one.
func (s *Secrets) search(text []byte, cut bool) {
	s.matches, s.ordinaryMatches = s.matches[:0], s.ordinaryMatches[:0]
	for start := 0; start < len(text) && len(s.list) > 0; start += windowBytes {
		end := min(start+windowBytes+overlapBytes, len(text))
		for _, level := range s.unescape(text[start:end]) {
			for _, secret := range s.list {
				matches := &s.ordinaryMatches
				if secret.credential {
					matches = &s.matches
				}
				for from := 0; ; {
					match, found := secret.next(level.text, from, cut && end == len(text))
					if !found {
						break
					}
					*matches, from = append(*matches, span{start + level.offset(match.start), start + level.offset(match.end)}), match.end
				}
			}
		}
	}
}

// next returns the first place at or after from where text contains the secret.
func (s secret) next(text []byte, from int, cut bool) (match span, found bool) {
	match, found = s.nextWhole(text, from)
	if !found && cut && s.name == nil {
		match, found = s.cutOff(text, from)
	}
	if found && s.text[0] == '/' && match.end-match.start > 1 {
		match.start++ // A masked path should still read as a path.
	}
	return match, found
}

func (s secret) nextWhole(text []byte, from int) (span, bool) {
	for {
		i := bytes.Index(text[from:], s.text)
		if i < 0 {
			return span{}, false
		}
		match := span{from + i, from + i + len(s.text)}
		if len(s.text) >= minPartBytes || !splitsWord(text, match.start) && !splitsWord(text, match.end) && endsInName(text[:match.start], s.name) {
			return match, true
		}
		from = match.start + 1
	}
}

// cutOff finds the start of the secret at the end of text, where the cut may
// also have left the start of an escape.
func (s secret) cutOff(text []byte, from int) (span, bool) {
	for start := max(from, len(text)-len(s.text)-longestEscape); start+minCredentialBytes <= len(text); start++ {
		same := 0
		for same < len(s.text) && start+same < len(text) && text[start+same] == s.text[same] {
			same++
		}
		for end := start + same; end >= start+minCredentialBytes && len(text)-end < longestEscape; end-- {
			if end == len(text) || startsEscape(text[end]) {
				return span{start, len(text)}, true
			}
		}
	}
	return span{}, false
}

// splitsWord reports whether place i is between two letters or digits.
func splitsWord(text []byte, i int) bool {
	return i > 0 && i < len(text) && isAlphanumeric(text[i-1]) && isAlphanumeric(text[i])
}

// endsInName reports whether text ends in name and some punctuation, as
// `"HTTP_X_PIN": ["` does for X-Pin. Any text ends in an empty name.
func endsInName(text, name []byte) bool {
	const maxPunctuation = 24
	for limit := max(len(text)-maxPunctuation, 0); len(text) > limit && !isAlphanumeric(text[len(text)-1]); {
		text = text[:len(text)-1]
	}
	name = bytes.TrimRightFunc(name, func(r rune) bool { return r > 0x7f || !isAlphanumeric(byte(r)) })
	if len(text) < len(name) {
		return false
	}
	for i, c := range text[len(text)-len(name):] {
		if c|0x20 != name[i]|0x20 && (isAlphanumeric(c) || isAlphanumeric(name[i])) {
			return false
		}
	}
	return true
}

func isAlphanumeric(c byte) bool { return c|0x20-'a' < 26 || c-'0' < 10 }
