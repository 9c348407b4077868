package event

import (
	"strings"
	"testing"
)

var (
	climbingSubPaths = []string{
		"/..", "/../x", "/a/../../x", "/a/..", "/%2e%2e", "/%2E./x", "/.%2e/", "/..%2fx", "/a%2f..%2f..", `/..\x`, `/a\..\..`, "/..%5Cx",
		"/..;/x", "/..;a=b/x", "/..%3b/x", "/%252e%252e/x", "/%25%32%65%25%32%65", "/..%00", "/..%20/x", "/.%09./x", "/..%3f", "/..#",
		"/%c0%ae%c0%ae/x", "/%u002e%u002e/x", "/a;b/..", "relative", "/" + strings.Repeat("a", 1000) + "/..",
	}
	harmlessSubPaths = []string{"", "/", "//", "/.", "/./x", "/...", "/a..b", "/..a", "/a..", "/.well-known/x", "/a%2Fb", `/a\b`, "/a;..", "/100%", "/%zz", "/caf%C3%A9"}
)

func TestCheckSubPath(t *testing.T) {
	for _, subPath := range climbingSubPaths {
		if CheckSubPath([]byte(subPath)) == nil {
			t.Errorf("%.40q was accepted", subPath)
		}
	}
	for _, subPath := range harmlessSubPaths {
		if err := CheckSubPath([]byte(subPath)); err != nil {
			t.Errorf("%q: %v", subPath, err)
		}
	}
}
