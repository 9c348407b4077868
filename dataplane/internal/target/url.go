package target

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/hookwheel/hookwheel/dataplane/egress"
	"github.com/hookwheel/hookwheel/dataplane/mask"
)

// URL is a recipient's address, with its path and query as the user wrote them. It is immutable.
type URL struct {
	Destination egress.Destination
	origin      string
	path        string // Never empty.
	query       string
	masked      string
	// authorization presents the URL's user and password, if it has them.
	authorization string
}

// ParseURL reads an absolute HTTP or HTTPS URL. Errors do not quote it.
func ParseURL(rawURL string) (*URL, error) {
	parsed, destination, err := egress.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	u := &URL{Destination: destination, origin: originOf(destination), path: "/"}

	// net/url would re-escape the path, so it is cut from the text instead.
	rawURL, _, _ = strings.Cut(rawURL, "#")
	_, rest, _ := strings.Cut(rawURL, "://")
	rest, query, _ := strings.Cut(rest, "?")
	if slash := strings.IndexByte(rest, '/'); slash >= 0 {
		u.path = escapeNonASCII(rest[slash:])
	}
	u.query = escapeNonASCII(query)

	if u.masked = mask.URL(rawURL); u.masked == rawURL {
		u.masked = rawURL // One copy, not two.
	}
	if parsed.User != nil {
		if u.authorization, err = basicAuthorization(parsed.User); err != nil {
			return nil, err
		}
	}
	return u, nil
}

// Origin returns scheme://host[:port], in one form for all the ways of writing it.
func (u *URL) Origin() string { return u.origin }

// Masked returns the URL with its credentials hidden.
func (u *URL) Masked() string { return u.masked }

// Authority returns the value of the Host header.
func (u *URL) Authority() string { return u.origin[strings.IndexByte(u.origin, ':')+len("://"):] }

// AppendRequestTarget adds the path and query of a request line to dst. The sub-path must have
// passed event.CheckSubPath.
func (u *URL) AppendRequestTarget(dst, subPath, query []byte) []byte {
	if len(subPath) == 0 {
		dst = append(dst, u.path...)
	} else {
		dst = appendEscaped(append(dst, strings.TrimSuffix(u.path, "/")...), subPath, true)
	}
	separator := byte('?')
	if u.query != "" {
		dst = append(append(dst, separator), u.query...)
		separator = '&'
	}
	if len(query) > 0 {
		dst = appendEscaped(append(dst, separator), query, false)
	}
	return dst
}

func originOf(d egress.Destination) string {
	scheme, defaultPort := "http://", uint16(80)
	if d.TLS {
		scheme, defaultPort = "https://", 443
	}
	host := d.Host
	if d.Addr.Is6() {
		host = "[" + host + "]"
	}
	if d.Port == defaultPort {
		return scheme + host
	}
	return scheme + host + ":" + strconv.Itoa(int(d.Port))
}

func basicAuthorization(user *url.Userinfo) (string, error) {
	if strings.Contains(user.Username(), ":") {
		return "", errors.New("the URL's user name holds a colon, which Basic authentication cannot carry")
	}
	password, _ := user.Password()
	return egress.BasicAuthorization(user.Username(), password), nil
}

// appendEscaped copies text, escaping only the bytes that would end it on a request line.
func appendEscaped(dst, text []byte, inPath bool) []byte {
	for _, c := range text {
		if c <= ' ' || c == 0x7f || c == '#' || c == '?' && inPath {
			dst = appendPercent(dst, c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

func escapeNonASCII(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > 0x7f }) {
		return text
	}
	var escaped []byte
	for _, c := range []byte(text) {
		if c > 0x7f {
			escaped = appendPercent(escaped, c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

func appendPercent(dst []byte, c byte) []byte {
	const digits = "0123456789ABCDEF"
	return append(dst, '%', digits[c>>4], digits[c&0xf])
}
