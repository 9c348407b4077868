package loopback

import "testing"

func TestOnlyLiteralLoopbackPasses(t *testing.T) {
	for text, want := range map[string]bool{
		"http://127.0.0.1:80/in?x=1": true, "https://127.9.9.9:1": true, "http://[::1]:8080": true,
		"http://192.0.2.1:80": false, "http://0.0.0.0:80": false, "http://[::]:80": false, "http://localhost:80": false,
		"http://127.0.0.1.example.com:80": false, "http://127.0.0.1:80@example.com:80": false,
		"http://127.0.0.1": false, "ftp://127.0.0.1:21": false, "127.0.0.1:80": false, "": false,
	} {
		if _, err := ParseURL(text); (err == nil) != want {
			t.Errorf("ParseURL(%q) = %v; want it to pass: %t", text, err, want)
		}
	}
}
