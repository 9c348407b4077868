package mask

import (
	"bytes"
	"slices"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// AppendHeaders adds a header block to dst. It masks the values of headers whose
// names suggest a credential, and the credentials in values that are URLs.
func AppendHeaders(dst, block []byte) []byte {
	for name, value := range header.All(block) {
		dst = append(append(dst, name...), ": "...)
		dst = append(appendValue(dst, name, value), "\r\n"...)
	}
	return dst
}

func appendValue(dst, name, value []byte) []byte {
	switch {
	case IsCredential(name):
		return append(dst, Masked...)
	case isURLHeader(name, value):
		return AppendURL(dst, value)
	}
	return append(dst, value...)
}

// isURLHeader recognizes headers such as Location, Referer and X-Original-URI.
func isURLHeader(name, value []byte) bool {
	return header.Is(name, "Location") || bytes.HasPrefix(value, []byte("/")) || startsWith(value, "https://") || startsWith(value, "http://")
}

func startsWith(text []byte, start string) bool {
	return len(text) >= len(start) && header.Is(text[:len(start)], start)
}

// isAmong reports whether a header has one of the names, in any letter case.
func isAmong[T header.Text](name T, names ...string) bool {
	return slices.ContainsFunc(names, func(candidate string) bool { return header.Is(name, candidate) })
}

// isPlainHeader reports whether HTTP gives a header's value a form that leaves
// no room for a credential.
func isPlainHeader[T header.Text](name T) bool {
	return isAmong(name, "Content-Type", "Content-Length", "Date", "Connection", "Keep-Alive", "Content-Encoding", "Transfer-Encoding",
		"Accept", "Accept-Encoding", "Cache-Control", "Retry-After")
}

// IsCredential reports whether the name of a header or query parameter suggests a credential:
// whether one of its words ends like "X-Api-Key", "access_token" or "clientSecret" do.
func IsCredential[T header.Text](name T) bool {
	found := false
	for start, i := 0, 0; i <= len(name); i++ {
		if i < len(name) && name[i]|0x20-'a' < 26 {
			continue
		}
		word := name[start:i]
		if header.Is(word, "idempotency") || header.Is(word, "ordering") {
			return false
		}
		found = found || isCredentialWord(word)
		start = i + 1
	}
	return found
}

func isCredentialWord[T header.Text](word T) bool {
	if len(word) < 3 {
		return false
	}
	// Every header of every attempt comes through here, so the last letter picks the candidates.
	switch word[len(word)-1] | 0x20 {
	case 'd':
		return endsWith(word, "password") || endsWith(word, "passwd") || endsWith(word, "pwd") || endsWith(word, "sessionid")
	case 'e':
		return endsWith(word, "cookie") || endsWith(word, "passphrase") || endsWith(word, "passcode")
	case 'h':
		return endsWith(word, "auth")
	case 'l':
		return endsWith(word, "credential")
	case 'n':
		return endsWith(word, "authorization") || endsWith(word, "authentication") || endsWith(word, "token") ||
			endsWith(word, "session") || endsWith(word, "assertion")
	case 'r':
		return endsWith(word, "bearer")
	case 's':
		return endsWith(word, "credentials") || header.Is(word, "pass")
	case 't':
		return endsWith(word, "secret") || endsWith(word, "jwt")
	case 'y':
		return endsWith(word, "key")
	}
	return false
}

func endsWith[T header.Text](word T, ending string) bool {
	return len(word) >= len(ending) && header.Is(word[len(word)-len(ending):], ending)
}
