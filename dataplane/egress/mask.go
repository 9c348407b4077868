package egress

import (
	"bytes"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// Masked stands in for a credential wherever one is shown.
const Masked = header.Masked

// IsCredentialHeader reports whether a header's name suggests that its value is a credential.
func IsCredentialHeader(name string) bool { return header.IsCredential(name) }

// MaskURL hides a URL's user and password, its fragment, the token of a Hookwheel ingest URL, and
// the values of query parameters whose names suggest a credential. It takes any text, valid or not.
func MaskURL(rawURL string) string {
	return string(AppendMaskedURL(make([]byte, 0, len(rawURL)), []byte(rawURL)))
}

// AppendMaskedURL adds what MaskURL would return to dst.
func AppendMaskedURL(dst, rawURL []byte) []byte {
	if start, end := findUserinfo(rawURL); end > start {
		dst = append(append(dst, rawURL[:start]...), Masked...)
		rawURL = rawURL[end:]
	}
	rawURL, _, hasFragment := bytes.Cut(rawURL, []byte("#"))
	path, query, more := bytes.Cut(rawURL, []byte("?"))
	dst = appendMaskedPath(dst, path)
	for separator := byte('?'); more; separator = '&' {
		var parameter []byte
		parameter, query, more = bytes.Cut(query, []byte("&"))
		dst = append(dst, separator)
		if name, value, _ := bytes.Cut(parameter, []byte("=")); len(value) > 0 && isCredentialParameter(name) {
			dst = append(append(dst, name...), "="+Masked...)
		} else {
			dst = append(dst, parameter...)
		}
	}
	if hasFragment {
		dst = append(dst, "#"+Masked...)
	}
	return dst
}

// IngestRoute precedes the token in a channel's ingest URL.
const IngestRoute = "/in/"

// appendMaskedPath goes by the token's shape, since the channel may be in another cluster.
func appendMaskedPath(dst, path []byte) []byte {
	const tokenLength = 26
	before, rest, _ := bytes.Cut(path, []byte(IngestRoute))
	token, _, _ := bytes.Cut(rest, []byte("/"))
	if len(token) != tokenLength || len(bytes.Trim(token, "abcdefghijklmnopqrstuvwxyz234567")) > 0 {
		return append(dst, path...)
	}
	return append(append(append(dst, before...), IngestRoute+Masked...), rest[tokenLength:]...)
}

// findUserinfo returns the bounds of what precedes the host's "@", or an empty range.
func findUserinfo(rawURL []byte) (start, end int) {
	if slash := bytes.IndexByte(rawURL, '/'); slash >= 0 && bytes.HasPrefix(rawURL[slash:], []byte("//")) &&
		!bytes.ContainsAny(rawURL[:slash], "@?#") {
		start = slash + len("//")
	}
	authority := rawURL[start:]
	if length := bytes.IndexAny(authority, "/?#"); length >= 0 && !endsInPassword(authority[:length]) {
		authority = authority[:length]
	}
	return start, start + bytes.LastIndexByte(authority, '@')
}

// endsInPassword recognises the "user:pa" of "user:pa/ss@host", whose slash was not escaped.
func endsInPassword(authority []byte) bool {
	host := authority[bytes.LastIndexAny(authority, "@]")+1:]
	_, port, _ := bytes.Cut(host, []byte(":"))
	return bytes.ContainsFunc(port, func(r rune) bool { return r < '0' || r > '9' })
}

// In a URL, unlike in a header, a signature is what grants access.
func isCredentialParameter(name []byte) bool {
	const signature = "signature"
	return header.IsCredential(name) || header.Is(name, "sig") || header.Is(name, "code") ||
		header.Is(name[max(len(name)-len(signature), 0):], signature)
}
