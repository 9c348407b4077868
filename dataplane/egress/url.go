package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/hookwheel/hookwheel/dataplane/internal/header"
)

// MaxURLBytes bounds a URL that requests are sent to.
const MaxURLBytes = 8 << 10

// Destination is the part of a URL that a policy checks.
type Destination struct {
	// Host is a lower-case ASCII name, or an address without brackets.
	Host string
	// Addr is valid if Host is an address.
	Addr netip.Addr
	Port uint16
	TLS  bool
}

// name is the host as rules match it: "example.com." is "example.com".
func (d Destination) name() string { return strings.TrimSuffix(d.Host, ".") }

// ParseURL reads an absolute HTTP or HTTPS URL. Checking and sending both start here, so they
// cannot disagree about its host. Errors quote nothing, since a mistyped URL can have its
// password anywhere.
func ParseURL(rawURL string) (*url.URL, Destination, error) {
	if len(rawURL) > MaxURLBytes {
		return nil, Destination{}, fmt.Errorf("the URL has %d bytes; the limit is %d", len(rawURL), MaxURLBytes)
	}
	if strings.ContainsFunc(rawURL, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		return nil, Destination{}, errors.New("the URL holds a space or a control character; write a space as %20")
	}
	if scheme, _, found := strings.Cut(rawURL, "://"); !found || !header.Is(scheme, "https") && !header.Is(scheme, "http") {
		return nil, Destination{}, errors.New("the URL must start with https:// or http://")
	}
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return nil, Destination{}, errors.New("the URL is malformed: check its host, port and % escapes, and escape symbols in a password")
	}
	destination := Destination{TLS: parsed.Scheme == "https", Port: 80}
	if destination.TLS {
		destination.Port = 443
	}
	if text := parsed.Port(); text != "" {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port == 0 {
			return nil, Destination{}, errors.New("the URL's port must be from 1 to 65535")
		}
		destination.Port = uint16(port)
	}
	if destination.Host, destination.Addr, err = parseHost(parsed.Hostname()); err != nil {
		return nil, Destination{}, err
	}
	return parsed, destination, nil
}

func parseHost(text string) (string, netip.Addr, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		if addr.Zone() != "" {
			return "", netip.Addr{}, errors.New("the host must not name an IPv6 zone")
		}
		return addr.String(), addr, nil
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		var err error
		if text, err = idna.Lookup.ToASCII(text); err != nil {
			return "", netip.Addr{}, errors.New("the host is not a valid international name")
		}
	}
	host := strings.ToLower(text)
	return host, netip.Addr{}, checkName(strings.TrimSuffix(host, "."))
}

func checkName(name string) error {
	if name == "" {
		return errors.New("the host is missing")
	}
	var last string
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || len(name) > 253 {
			return errors.New("the host must have at most 253 characters, in parts of 1 to 63")
		}
		if strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return errors.New("the host may hold only letters, digits, dots, hyphens and underscores")
		}
		last = label
	}
	// Some resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and others as names.
	digits, hexadecimal := strings.CutPrefix(last, "0x")
	if strings.Trim(last, "0123456789") == "" || hexadecimal && strings.Trim(digits, "0123456789abcdef") == "" {
		return errors.New("the host looks like an IPv4 address; write it as four decimal numbers without leading zeros")
	}
	return nil
}
