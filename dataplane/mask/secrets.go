package mask

import (
	"bytes"
	"encoding/base64"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// The shorter a text is, the likelier a response contains it by chance. These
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

// Secrets collects the values of one request that viewers may not read, in order
// to find them in the texts that repeat them. It refers to what it is given until it is released.
type Secrets struct {
	list []secret
	// incomplete says that there were more than maxSecrets.
	incomplete bool
	// lostCredential says that a credential was among those left out, so that no text is known to be free of them.
	lostCredential bool
	// forViewer says that nothing which is masked will be stored, so every value
	// can be treated as a credential.
	forViewer bool
	// unmasked says that the response under search repeats an ordinary value.
	unmasked bool

	// The rest is scratch space.
	copies []byte
	levels [maxUnescapings + 1]unescaped
	// These are the places of credentials, and of ordinary values.
	matches, ordinaryMatches []span
}

type secret struct {
	text []byte
	// name is what must precede a short text, and is nil for any other.
	name []byte
	// credential says that it is one, or looks like one. Any other is an ordinary
	// value, which a response may contain for other reasons.
	credential bool
}

var unusedSecrets = sync.Pool{New: func() any { return new(Secrets) }}

// NewSecrets returns an empty collection, which the caller must release.
func NewSecrets() *Secrets { return unusedSecrets.Get().(*Secrets) }

// Release makes the collection's memory available for reuse.
func (s *Secrets) Release() {
	clear(s.list)
	s.list, s.incomplete, s.copies, s.levels[0].text = s.list[:0], false, s.copies[:0], nil
	s.forViewer, s.lostCredential = false, false
	unusedSecrets.Put(s)
}

// add adds a value, as it is, unescaped and in Latin-1. It may have no name.
func (s *Secrets) add(name, value []byte, credential bool) {
	credential = credential || s.forViewer
	switch {
	case len(value) == 0, string(value) == Masked, s.lostCredential:
		return
	case len(value) >= minValueBytes, len(value) >= minCredentialBytes && IsCredential(name):
		name = nil
	case len(name) == 0:
		return
	}
	s.put(secret{value, name, credential})
	if levels := s.unescape(value); len(levels) > 1 {
		s.put(secret{copyOf(s, levels[len(levels)-1].text), name, credential})
	}
	if utf8.RuneCount(value) < len(value) { // It is not ASCII, so a body in Latin-1 would spell it differently.
		if latin1, err := charmap.Windows1252.NewEncoder().Bytes(value); err == nil {
			s.put(secret{latin1, name, credential})
		}
	}
}

// put lists a secret once. In a full list, a credential takes the place of an ordinary value.
func (s *Secrets) put(added secret) {
	place := slices.IndexFunc(s.list, func(listed secret) bool {
		return bytes.Equal(listed.text, added.text) && bytes.Equal(listed.name, added.name)
	})
	if place < 0 {
		if len(s.list) < maxSecrets {
			s.list = append(s.list, added)
			return
		}
		place = slices.IndexFunc(s.list, func(listed secret) bool { return !listed.credential })
		s.incomplete, s.lostCredential = true, s.lostCredential || added.credential && place < 0
	}
	if place >= 0 && added.credential {
		s.list[place] = added
	}
}

// addCredential adds a value that is known to be a credential.
func (s *Secrets) addCredential(value []byte) { s.add(passwordName, value, true) }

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

// addWithParts adds a value, and the long parts that isSeparator divides it into.
// The value counts as a credential if any part does.
func (s *Secrets) addWithParts(name, value []byte, isSeparator func(rune) bool, isCredential func([]byte) bool) {
	hasCredential := false
	for part := range bytes.FieldsFuncSeq(value, isSeparator) {
		credential := isCredential(part)
		hasCredential = hasCredential || credential
		if len(part) >= minPartBytes && len(part) < len(value) {
			s.add(nil, part, credential)
		}
	}
	s.add(name, value, hasCredential)
}

func always([]byte) bool { return true }
func never([]byte) bool  { return false }

func (s *Secrets) addHeader(name, value []byte) {
	isCredential := looksLikeToken
	if IsCredential(name) || startsWith(value, "Bearer ") || startsWith(value, "Basic ") {
		isCredential = always
	}
	s.addWithParts(name, value, func(r rune) bool { return r == ' ' || r == ',' || r == ';' || r == '=' || r == '"' }, isCredential)
	if scheme, token, found := bytes.Cut(value, []byte(" ")); found && isAmong(scheme, "Bearer", "Basic") {
		if len(token) < minPartBytes {
			s.addCredential(token)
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
	s.add(nil, user, true)
	s.addCredential(password)
	s.add(nil, userinfo, true)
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
			s.add(name, value, true)
		}
	}
}

// AddEndpointTarget adds the path and the query's values of an endpoint's URL,
// in which anything that looks like a token counts as a credential.
func (s *Secrets) AddEndpointTarget(target []byte) { s.addTarget(target, looksLikeToken) }

// AddRequestTarget adds the path and the query's values of a single request.
// These often name the object that the response describes, so only an ingest
// token and the parameters with a credential's name count as credentials.
func (s *Secrets) AddRequestTarget(target []byte) { s.addTarget(target, never) }

func (s *Secrets) addTarget(target []byte, isCredential func([]byte) bool) {
	path, query, _ := bytes.Cut(target, []byte("?"))
	s.addWithParts(nil, bytes.TrimSuffix(path, []byte("/")), func(r rune) bool { return r == '/' }, isCredential)
	if bytes.Contains(path, []byte(IngestRoute)) {
		if match := ingestURLInBody.FindSubmatch(path); match != nil {
			s.addCredential(match[1])
		}
	}
	for parameter := range bytes.SplitSeq(query, []byte("&")) {
		if name, value, named := bytes.Cut(parameter, []byte("=")); named && len(value) > 0 {
			s.add(name, value, isCredentialParameter(name) || isCredential(value))
		} else {
			s.add(nil, name, isCredential(name))
		}
	}
}

// AddURL adds all of a request's URL but its origin.
func (s *Secrets) AddURL(rawURL string) {
	text := copyOf(s, rawURL)
	if start, end := findUserinfo(text); end > start {
		s.addUserinfo(text[start:end])
	}
	_, rest := splitOrigin(rawURL)
	target := copyOf(s, rest)
	s.AddRequestTarget(target)
	// The configured path may be any leading part, followed by the event's own.
	path, _, _ := bytes.Cut(target, []byte("?"))
	for end, c := range path {
		if c == '/' {
			s.add(nil, path[:end], false)
		}
	}
}

// AddTransform adds a transform's words, since it may put one into the body.
func (s *Secrets) AddTransform(words *TransformWords) {
	for _, word := range words.all() {
		s.add(nil, word, looksLikeToken(word))
	}
}
