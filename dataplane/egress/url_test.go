package egress

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for rawURL, want := range map[string]string{
		"HTTPS://Example.TEST":        "example.test 443 true",
		"http://u:p@a_b.test:81/x?y":  "a_b.test 81 false",
		"https://[2001:DB8:0::1]:444": "2001:db8::1 444 true",
		"https://bücher.test":         "xn--bcher-kva.test 443 true",
		"http://1.2.3.4:":             "1.2.3.4 80 false",
	} {
		_, d, err := ParseURL(rawURL)
		if got := fmt.Sprint(d.Host, " ", d.Port, d.TLS); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", rawURL, got, err, want)
		}
	}
}

func TestParseURLRefusesWithoutQuoting(t *testing.T) {
	for problem, urls := range map[string][]string{
		"must start with":   {"", "a.test/hook", "ftp://u:hunter2@a.test", "https:a.test", "//a.test"},
		"space":             {"https://a.test/a b", "https://a.test/\r\nX: hunter2", " https://a.test"},
		"malformed":         {"https://u:hunter2/x@a.test", "https://a.test/%zz", "https://a.test\\@b.test", "https://[::1"},
		"port":              {"https://a.test:0", "https://a.test:65536"},
		"host is missing":   {"https://", "https:///path", "https://:443"},
		"zone":              {"https://[fe80::1%25eth0]"},
		"only letters":      {"https://a,b.test", "https://a.test;b"},
		"253 characters":    {"https://a..test", "https://" + strings.Repeat("a", 64) + ".test"},
		"four decimal":      {"https://2130706433", "https://0x7f000001", "https://127.1", "https://0177.0.0.1", "https://127.0.0.1.", "https://１２７.0.0.1"},
		"the limit is 8192": {"https://a.test/" + strings.Repeat("a", MaxURLBytes)},
	} {
		for _, rawURL := range urls {
			if _, _, err := ParseURL(rawURL); err == nil || !strings.Contains(err.Error(), problem) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%.60q: %v, want %q", rawURL, err, problem)
			}
		}
	}
}
