package provider

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// In a preamble, these are replaced by the request's id and time.
const (
	idPart   = "<id>"
	timePart = "<time>"
)

// signedBody is an HMAC of a preamble and the body, which is what most providers send.
type signedBody struct {
	// header contains one entry, or several with separator between them. The entries that start
	// with prefix are signatures, and any one of them may match.
	header, separator, prefix string
	decode                    decoder
	preamble                  []string
	idHeader                  string
	// A signed time is in an entry, in another header or in the body.
	timePrefix, timeHeader, timeField string
}

// signedHeaders is the values of the headers that a scheme reads.
type signedHeaders struct{ entries, id, time []byte }

func (s *signedBody) verify(v *Verifier, r *Request) (match, *Failure) {
	c, failure := s.read(r.Headers)
	if failure != nil {
		return match{}, failure
	}
	for _, k := range v.keys {
		if s.matches(k, &c, r.Body) {
			return s.withTime(k, c.time, r.Body)
		}
	}
	return match{}, wrongSignature(s.header)
}

func (s *signedBody) read(headers []byte) (c signedHeaders, failure *Failure) {
	if c.entries, failure = requireHeader(headers, s.header); failure != nil {
		return c, failure
	}
	if c.id, failure = requireHeader(headers, s.idHeader); failure != nil {
		return c, failure
	}
	if c.time, failure = requireHeader(headers, s.timeHeader); failure != nil {
		return c, failure
	}
	if _, _, found := s.next(c.entries, s.prefix); !found {
		return c, malformed("%s has no signature that starts with %q", s.header, s.prefix)
	}
	if s.timePrefix != "" {
		if c.time, _, _ = s.next(c.entries, s.timePrefix); len(c.time) == 0 {
			return c, malformed("%s has no time that starts with %q", s.header, s.timePrefix)
		}
	}
	return c, nil
}

// requireHeader returns the value of a header, unless name is empty.
func requireHeader(headers []byte, name string) ([]byte, *Failure) {
	if name == "" {
		return nil, nil
	}
	if value, _ := header.Get(headers, name); len(value) > 0 {
		return value, nil
	}
	return nil, missing(name)
}

// next returns what follows prefix in the first entry that has it, and the later entries.
func (s *signedBody) next(entries []byte, prefix string) (value, rest []byte, found bool) {
	for len(entries) > 0 {
		entry := entries
		if entries = nil; s.separator != "" {
			entry, entries, _ = bytes.Cut(entry, []byte(s.separator))
		}
		if entry = bytes.TrimSpace(entry); len(entry) >= len(prefix) && string(entry[:len(prefix)]) == prefix {
			return entry[len(prefix):], entries, true
		}
	}
	return nil, nil, false
}

func (s *signedBody) matches(k *key, c *signedHeaders, body []byte) bool {
	m := k.getMAC()
	defer k.macs.Put(m)
	m.text = m.text[:0]
	for _, part := range s.preamble {
		switch part {
		case idPart:
			m.text = append(m.text, c.id...)
		case timePart:
			m.text = append(m.text, c.time...)
		default:
			m.text = append(m.text, part...)
		}
	}
	m.Write(m.text)
	m.Write(body)
	sum := m.Sum(m.sum[:0])
	for text, rest, found := s.next(c.entries, s.prefix); found; text, rest, found = s.next(rest, s.prefix) {
		if m.equals(sum, text, s.decode) {
			return true
		}
	}
	return false
}

func (s *signedBody) withTime(k *key, text, body []byte) (match, *Failure) {
	switch {
	case s.timeField != "":
		return parseTime(k, gjson.GetBytes(body, s.timeField).Raw, s.timeField)
	case s.timeHeader != "":
		return parseTime(k, string(text), s.timeHeader)
	case s.timePrefix != "":
		return parseTime(k, string(text), s.header)
	}
	return match{key: k}, nil
}

// parseTime reads Unix time in seconds or milliseconds, which cannot be confused
// between the years 1973 and 5138.
func parseTime(k *key, text, place string) (match, *Failure) {
	const firstMillis, bits = 100_000_000_000, 48
	unix, err := strconv.ParseUint(text, 10, bits)
	switch {
	case err != nil:
		return match{}, malformed("the signature matches, but %s holds no Unix time", place)
	case unix >= firstMillis:
		return match{key: k, signed: time.UnixMilli(int64(unix))}, nil
	}
	return match{key: k, signed: time.Unix(int64(unix), 0)}, nil
}

// eitherHeaders is one scheme with two sets of header names. An id header selects its set just as a
// signature header does, so an unsigned id can never become the idempotency key.
type eitherHeaders [2]*signedBody

func (e eitherHeaders) verify(v *Verifier, r *Request) (match, *Failure) {
	for _, s := range e {
		_, signed := header.Get(r.Headers, s.header)
		if _, identified := header.Get(r.Headers, s.idHeader); signed || identified {
			return s.verify(v, r)
		}
	}
	return match{}, missing(e[0].header + " or " + e[1].header)
}

// discordSignature is Ed25519 over a time and the body.
type discordSignature struct{}

func (discordSignature) verify(v *Verifier, r *Request) (match, *Failure) {
	const signatureHeader, timeHeader = "X-Signature-Ed25519", "X-Signature-Timestamp"
	text, failure := requireHeader(r.Headers, signatureHeader)
	if failure != nil {
		return match{}, failure
	}
	stamp, failure := requireHeader(r.Headers, timeHeader)
	if failure != nil {
		return match{}, failure
	}
	signature, err := hex.AppendDecode(make([]byte, 0, ed25519.SignatureSize), text)
	if err != nil || len(signature) != ed25519.SignatureSize {
		return match{}, malformed("%s is not 128 hexadecimal digits", signatureHeader)
	}
	message := slices.Concat(stamp, r.Body)
	for _, k := range v.keys {
		if ed25519.Verify(k.material, message, signature) {
			return parseTime(k, string(stamp), timeHeader)
		}
	}
	return match{}, wrongSignature(signatureHeader)
}
