package payload

import (
	"bytes"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

func TestFormattingChangesOnlySpace(t *testing.T) {
	spans := regexp.MustCompile(`<span class="\w+">|</span>`)
	for _, document := range []string{
		`{"id":9007199254740993,"id":1.10,"e":1E+400,"zero":-0}`, ` [ {} , [ ] , {"a" : [null,true]} ]`, `7`, `"\\"`,
		`{"</span><script>":"\u003c \" , : { \\","\ud800":"é"}`,
	} {
		var want bytes.Buffer
		if err := json.Indent(&want, []byte(document), "", "  "); err != nil {
			t.Fatal(err)
		}
		shown := Show(nil, []byte(document))
		text := spans.ReplaceAllString(string(shown.Formatted), "")
		if strings.Contains(text, "<") || html.UnescapeString(text) != want.String() || shown.Raw != document {
			t.Errorf("%s is shown as %s", document, shown.Formatted)
		}
	}
}

func TestWhatIsShownIsBounded(t *testing.T) {
	const depth = 9000
	deep := strings.Repeat("[", depth) + strings.Repeat("]", depth)
	if size := len(Show(nil, []byte(deep)).Formatted); size == 0 || size > 40*len(deep) {
		t.Errorf("%d bytes became %d", len(deep), size)
	}
	if long := Show(nil, bytes.Repeat([]byte("€"), maxShown)); long.Kind != "Text" || long.Shown != maxShown-1 {
		t.Errorf("long text is %s, with %d bytes shown", long.Kind, long.Shown)
	}
	if binary := Show(nil, bytes.Repeat([]byte{0xff}, maxShown)); binary.Kind != "Binary" || binary.Shown != maxDumped {
		t.Errorf("bytes are %s, with %d shown", binary.Kind, binary.Shown)
	}
}

func TestCurlSendsTheSameRequest(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, strings.Join([]string{r.Method, r.RequestURI, r.Header.Get("X-Odd"), r.Header.Get("Content-Type"), string(body)}, "|"))
	}))
	defer echo.Close()
	const tricky = `it's "$(echo run)" ` + "`echo run`" + ` \n %s !! ;`
	for _, c := range []struct{ header, body string }{
		{tricky, tricky + "\n"}, {"\xff\tx", "@file"}, {"é", "-\x00\x1b[2J\r\n\xff'\n"}, {"", strings.Repeat("x", maxInline+1)},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "body.bin"), []byte(c.body), 0o600); err != nil {
			t.Fatal(err)
		}
		command := Curl(&hookwheelv1.Payload{
			Method: "PUT", Path: "/a'b/./$HOME", Query: "x[1-2]=%27&y", Body: []byte(c.body), Headers: []*hookwheelv1.Header{{Name: "X-Odd", Value: []byte(c.header)}},
		}, "body.bin")
		shell := exec.Command("sh", "-c", command)
		shell.Dir, shell.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "URL=" + echo.URL}
		got, err := shell.Output()
		if want := "PUT|/a'b/./$HOME?x[1-2]=%27&y|" + c.header + "||" + c.body; err != nil || string(got) != want || !plain(command) {
			t.Errorf("%q sent %.200q: %v", command, got, err)
		}
	}
}
