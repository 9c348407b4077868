package mask

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"sync"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// The shorter a text is, the likelier a response holds it by chance. These
// lengths keep a header such as "X-Debug: true" from masking every "true".
const (
	// minValueBytes is the shortest value that is masked wherever it stands. A
	// shorter one is masked only after its name.
	minValueBytes = 6
	// minCredentialBytes takes its place if the name suggests a credential. It is
	// also how much of a secret must be left at the end of a cut text to be masked.
	minCredentialBytes = 4
	// minPartBytes is the shortest part of a value, such as a segment of a path,
	// that is masked by itself. Anything shorter is masked only as a whole word.
	minPartBytes = 8

	// maxSecrets bounds the cost of a search.
	maxSecrets = 512
)

// Secrets collects the credentials of one request, in order to mask them in the
// texts that repeat them. It refers to what it is given until it is released.
type Secrets struct {
	list []secret
	// incomplete says that there were more than maxSecrets.
	incomplete bool

	// The rest is scratch space.
	copies  []byte
	levels  [mostUnescapings + 1]unescaped
	matches []span
}

type secret struct {
	text []byte
	// name is what must precede a short text, and is nil for any other.
	name []byte
}

var unusedSecrets = sync.Pool{New: func() any { return new(Secrets) }}

// NewSecrets returns an empty collection, which the caller must release.
func NewSecrets() *Secrets { return unusedSecrets.Get().(*Secrets) }

// Release makes the collection's memory available for reuse.
func (s *Secrets) Release() {
	clear(s.list)
	s.list, s.incomplete, s.copies, s.levels[0].text = s.list[:0], false, s.copies[:0], nil
	unusedSecrets.Put(s)
}

// add adds a value, both as it is and unescaped. It may have no name.
func (s *Secrets) add(name, value []byte) {
	switch {
	case len(value) == 0 || string(value) == Masked:
		return
	case len(value) >= minValueBytes, len(value) >= minCredentialBytes && IsCredential(name):
		name = nil
	case len(name) == 0:
		return
	}
	if len(s.list) >= maxSecrets {
		s.incomplete = true
		return
	}
	s.list = append(s.list, secret{value, name})
	if levels := s.unescape(value); len(levels) > 1 {
		s.list = append(s.list, secret{copyOf(s, levels[len(levels)-1].text), name})
	}
}

// copyOf returns a copy of text that is valid until s is released.
func copyOf[T header.Text](s *Secrets, text T) []byte {
	s.copies = append(s.copies, text...)
	return s.copies[len(s.copies)-len(text):]
}

// unescape returns text, and then what each round of unescaping makes of it.
// They are valid until the next call.
func (s *Secrets) unescape(text []byte) []unescaped {
	s.levels[0].text = text
	count := 1
	for count < len(s.levels) && s.levels[count].unescape(&s.levels[count-1]) {
		count++
	}
	return s.levels[:count]
}

// addParts adds the long parts that isSeparator divides a value into.
func (s *Secrets) addParts(value []byte, isSeparator func(rune) bool) {
	for part := range bytes.FieldsFuncSeq(value, isSeparator) {
		if len(part) >= minPartBytes && len(part) < len(value) {
			s.add(nil, part)
		}
	}
}

func (s *Secrets) addHeader(name, value []byte) {
	s.add(name, value)
	s.addParts(value, func(r rune) bool { return r == ' ' || r == ',' || r == ';' || r == '=' || r == '"' })
	if scheme, token, found := bytes.Cut(value, []byte(" ")); found && isAmong(scheme, "Bearer", "Basic") {
		if len(token) < minPartBytes {
			s.add(passwordName, token)
		}
		if header.Is(scheme, "Basic") {
			start := len(s.copies)
			s.copies, _ = base64.StdEncoding.AppendDecode(s.copies, token) // A malformed token has been added as it is.
			s.addUserinfo(s.copies[start:])
		}
	}
}

// passwordName is given to add for a value that is known to be a credential.
var passwordName = []byte("password")

func (s *Secrets) addUserinfo(userinfo []byte) {
	user, password, _ := bytes.Cut(userinfo, []byte(":"))
	s.add(nil, user)
	s.add(passwordName, password)
	s.add(nil, userinfo)
}

// AddAuthorization adds the value of an Authorization header.
func (s *Secrets) AddAuthorization(value string) { s.addHeader(passwordName, copyOf(s, value)) }

// AddCustomHeaders adds the values in a block of custom headers, whatever their names.
func (s *Secrets) AddCustomHeaders(block []byte) {
	for name, value := range header.All(block) {
		if !isPlainHeader(name) {
			s.addHeader(name, value)
		}
	}
}

// AddOriginal adds those of a sender's headers and query parameters whose names
// suggest a credential.
func (s *Secrets) AddOriginal(headers, query []byte) {
	for name, value := range header.All(headers) {
		if IsCredential(name) {
			s.addHeader(name, value)
		}
	}
	for parameter := range bytes.SplitSeq(query, []byte("&")) {
		if name, value, _ := bytes.Cut(parameter, []byte("=")); isCredentialParameter(name) {
			s.add(name, value)
		}
	}
}

// AddRequestTarget adds a URL's path and the values in its query.
func (s *Secrets) AddRequestTarget(target []byte) {
	path, query, _ := bytes.Cut(target, []byte("?"))
	s.add(nil, bytes.TrimSuffix(path, []byte("/")))
	s.addParts(path, func(r rune) bool { return r == '/' })
	for parameter := range bytes.SplitSeq(query, []byte("&")) {
		if name, value, named := bytes.Cut(parameter, []byte("=")); named && len(value) > 0 {
			s.add(name, value)
		} else {
			s.add(nil, name)
		}
	}
}

// AddURL adds all of a URL but its origin.
func (s *Secrets) AddURL(rawURL string) {
	text := copyOf(s, rawURL)
	if start, end := findUserinfo(text); end > start {
		s.addUserinfo(text[start:end])
	}
	_, rest := splitOrigin(rawURL)
	s.AddRequestTarget(copyOf(s, rest))
}

var (
	stringLiteral = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|` + "`[^`]*`")
	// keyLike matches the long words that have a digit, or are very long.
	keyLike = regexp.MustCompile(`[\w+/.=-]{20,}|[\w+/.=-]*\d[\w+/.=-]*`)
)

// AddTransform adds the words in a transform's string literals that could be
// keys, since a transform may put one into the body.
func (s *Secrets) AddTransform(source string) {
	for _, literal := range stringLiteral.FindAllString(source, -1) {
		for _, word := range keyLike.FindAllString(literal, -1) {
			if len(word) >= minPartBytes {
				s.add(nil, copyOf(s, word))
			}
		}
	}
}
