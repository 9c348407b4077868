package target

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"
)

func TestJoining(t *testing.T) {
	for _, c := range []struct{ url, subPath, query, want string }{
		{"https://A.test:443", "", "", "https://a.test/"},
		{"http://a.test:443?k=/v", "/x", "q", "http://a.test:443/x?k=/v&q"},
		{"http://u:p@[::1]:80/hook/", "", "q=1", "http://[::1]/hook/?q=1"},
		{"https://a.test/hook/", "/x/", "", "https://a.test/hook/x/"},
		{"https://a.test/hook", "/", "", "https://a.test/hook/"},
		{"https://a.test/a%2fb|%7e?x=%7e|#f/g?h", "", "", "https://a.test/a%2fb|%7e?x=%7e|"},
		{"https://a.test/é?é", "/%zz", "", "https://a.test/%C3%A9/%zz?%C3%A9"},
	} {
		u, err := ParseURL(c.url)
		if err != nil {
			t.Fatal(err)
		}
		if got := u.Origin() + string(u.AppendRequestTarget(nil, []byte(c.subPath), []byte(c.query))); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// However often a server decodes an accepted sub-path, and however it splits it, it stays inside.
func FuzzJoining(f *testing.F) {
	for _, subPath := range []string{"", "/", "//", "/..", "/a/../../x", "/%2e%2e", `/..\x`, "/..;/x", "/./x", "/a%2Fb", "/100%", "/caf%C3%A9", "relative"} {
		f.Add(subPath, "a=1 &b=#\r\n")
	}
	u, err := ParseURL("https://a.test/hook/in?token=t")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, subPath, query string) {
		if event.CheckSubPath([]byte(subPath)) != nil {
			return
		}
		target := string(u.AppendRequestTarget(nil, []byte(subPath), []byte(query)))
		joined, joinedQuery, _ := strings.Cut(target, "?")
		if strings.ContainsFunc(target, func(r rune) bool { return r <= ' ' || r == '#' }) || !strings.HasPrefix(joinedQuery, "token=t") {
			t.Fatalf("request target %q", target)
		}
		for range 4 {
			segments := strings.Split(strings.ReplaceAll(joined, `\`, "/"), "/")
			for i := range segments {
				segments[i], _, _ = strings.Cut(segments[i], ";")
			}
			for _, reading := range []string{joined, strings.Join(segments, "/")} {
				if !strings.HasPrefix(path.Clean(reading)+"/", "/hook/in/") {
					t.Fatalf("%q climbs, read as %q", subPath, reading)
				}
			}
			if decoded, err := url.PathUnescape(joined); err == nil {
				joined = decoded
			}
		}
	})
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"https://u:p@a.test:1/p?q#f", "http://[::1]?/", "http://é.test/é", "http://a@b@c.test#/@d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rawURL string) {
		u, err := ParseURL(rawURL)
		if err != nil || len(rawURL) > 1000 {
			return
		}
		sent := u.Origin() + string(u.AppendRequestTarget(nil, nil, nil))
		again, err := ParseURL(sent)
		if err != nil || again.Destination != u.Destination || again.path != u.path || again.query != u.query {
			t.Fatalf("%q is sent as %q, which reads as %+v, %v", rawURL, sent, again, err)
		}
	})
}
