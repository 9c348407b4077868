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

// In a preamble these stand for the request's own.
const (
	theID   = "<id>"
	theTime = "<time>"
)

// signedBody is an HMAC of a preamble and the body, which is what most providers send.
type signedBody struct {
	// header holds entries, with a separator if there can be several. Those
	// that start with prefix are signatures, of which any may match.
	header, separator, prefix string
	decode                    decoder
	preamble                  []string
	idHeader                  string
	// A signed time is in an entry, in another header or in the body.
	timePrefix, timeHeader, timeField string
}

// claim is what a request's headers say.
type claim struct{ entries, id, time []byte }

func (s *signedBody) prove(v *Verifier, r *Request) (proof, *Failure) {
	c, failure := s.read(r.Headers)
	if failure != nil {
		return proof{}, failure
	}
	for _, k := range v.keys {
		if s.matches(k, &c, r.Body) {
			return s.date(k, c.time, r.Body)
		}
	}
	return proof{}, wrongSignature(s.header)
}

func (s *signedBody) read(headers []byte) (c claim, failure *Failure) {
	if c.entries, failure = need(headers, s.header); failure != nil {
		return c, failure
	}
	if c.id, failure = need(headers, s.idHeader); failure != nil {
		return c, failure
	}
	if c.time, failure = need(headers, s.timeHeader); failure != nil {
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

// need returns the value of a header, unless name is empty.
func need(headers []byte, name string) ([]byte, *Failure) {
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

func (s *signedBody) matches(k *key, c *claim, body []byte) bool {
	m := k.borrow()
	defer k.macs.Put(m)
	m.text = m.text[:0]
	for _, part := range s.preamble {
		switch part {
		case theID:
			m.text = append(m.text, c.id...)
		case theTime:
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

func (s *signedBody) date(k *key, text, body []byte) (proof, *Failure) {
	switch {
	case s.timeField != "":
		return dated(k, gjson.GetBytes(body, s.timeField).Raw, s.timeField)
	case s.timeHeader != "":
		return dated(k, string(text), s.timeHeader)
	case s.timePrefix != "":
		return dated(k, string(text), s.header)
	}
	return proof{key: k}, nil
}

// dated reads Unix time in seconds or milliseconds, which cannot be confused
// between the years 1973 and 5138.
func dated(k *key, text, place string) (proof, *Failure) {
	const firstMillis, bits = 100_000_000_000, 48
	unix, err := strconv.ParseUint(text, 10, bits)
	switch {
	case err != nil:
		return proof{}, malformed("the signature matches, but %s holds no Unix time", place)
	case unix >= firstMillis:
		return proof{key: k, signed: time.UnixMilli(int64(unix))}, nil
	}
	return proof{key: k, signed: time.Unix(int64(unix), 0)}, nil
}

// either is one scheme under two sets of header names. An id picks its set as a
// signature does, so an unsigned id cannot pass for the idempotency key.
type either [2]*signedBody

func (e either) prove(v *Verifier, r *Request) (proof, *Failure) {
	for _, s := range e {
		_, signed := header.Get(r.Headers, s.header)
		if _, identified := header.Get(r.Headers, s.idHeader); signed || identified {
			return s.prove(v, r)
		}
	}
	return proof{}, missing(e[0].header + " or " + e[1].header)
}

// discordSignature is Ed25519 over a time and the body.
type discordSignature struct{}

func (discordSignature) prove(v *Verifier, r *Request) (proof, *Failure) {
	const signatureHeader, timeHeader = "X-Signature-Ed25519", "X-Signature-Timestamp"
	text, failure := need(r.Headers, signatureHeader)
	if failure != nil {
		return proof{}, failure
	}
	stamp, failure := need(r.Headers, timeHeader)
	if failure != nil {
		return proof{}, failure
	}
	signature, err := hex.AppendDecode(make([]byte, 0, ed25519.SignatureSize), text)
	if err != nil || len(signature) != ed25519.SignatureSize {
		return proof{}, malformed("%s is not 128 hexadecimal digits", signatureHeader)
	}
	message := slices.Concat(stamp, r.Body)
	for _, k := range v.keys {
		if ed25519.Verify(k.material, message, signature) {
			return dated(k, string(stamp), timeHeader)
		}
	}
	return proof{}, wrongSignature(signatureHeader)
}
