package serve

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"strings"
	"testing"
)

func TestTheLinkOfDevOpensTheDashboard(t *testing.T) {
	stdout, _, _ := serve(t, t.TempDir(), "--dev")
	const link = `(?m)^http://\S+/sign-in\?code=\w+$`
	stdout.await(t, link)
	stdout.await(t, `(?m)^curl `) // The catalog has a leader by now.
	jar, _ := cookiejar.New(nil)
	response, err := (&http.Client{Jar: jar}).Get(regexp.MustCompile(link).FindString(stdout.String()))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); response.Request.URL.Path != "/projects/default" || !strings.Contains(string(page), "Sign out") {
		t.Errorf("the link led to %s: %s", response.Request.URL, page)
	}
}
