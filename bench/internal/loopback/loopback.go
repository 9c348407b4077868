// Package loopback keeps benchmark traffic on this machine.
package loopback

import (
	"fmt"
	"net/netip"
	"net/url"
)

// CheckAddr refuses a host:port that is not a literal loopback address. Names
// are refused too, since what they resolve to can change.
func CheckAddr(addr string) error {
	parsed, err := netip.ParseAddrPort(addr)
	if err != nil || !parsed.Addr().IsLoopback() {
		return fmt.Errorf("%q is not a loopback address and port; use one like 127.0.0.1:8080 or [::1]:8080", addr)
	}
	return nil
}

// ParseURL parses an HTTP or HTTPS URL whose host passes CheckAddr.
func ParseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil {
		return nil, err
	}
	if parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("%q must start with http:// or https://", parsed.Redacted())
	}
	return parsed, CheckAddr(parsed.Host)
}
