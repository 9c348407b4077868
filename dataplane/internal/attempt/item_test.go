package attempt

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/hookwheel/hookwheel/dataplane/internal/event"
	"github.com/hookwheel/hookwheel/dataplane/internal/target"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// embedded says of each body, with the content type application/json, whether it stands in a batch as it is.
var embedded = map[string]bool{
	`{"a": [1, -0.5e+3, 2E9, true, false, null, "é\u00e9\ud83d\ude00\n\"", {}], "a": "a long enough string"}`: true,
	" [ ]\r\n\t": true, `"text"`: true, `null`: true, `0`: true, "\"\uFFFD\x7f\"": true, nested(maxItemDepth): true,
	nested(maxItemDepth + 1): false, nested(100_000): false, ``: false, ` `: false, `{} {}`: false, `{"a":1,}`: false, `[1,]`: false, `[1}`: false,
	`01`: false, `1.`: false, `-`: false, `1e`: false, `nul`: false, `"\ud83d"`: false, `"\ude00\ud83d"`: false, `"\u+123"`: false, `"\x"`: false,
	"\"\xff\"": false, "\"a line\nbreak\"": false, "\uFEFF{}": false, "{}\x00": false, `"open`: false,
	`1},{"id":"evt_forged","json":2`: false, `{}}]}`: false,
}

// checkItem requires that an item is one strictly valid object, from which the body comes back.
func checkItem(t *testing.T, text string) (asJSON bool) {
	t.Helper()
	a := &Attempt{Target: new(target.Target), EventType: text, Request: event.Request{
		Body: []byte(text), Path: []byte(text), Headers: []byte("Content-Type: application/json\r\nX-Text: " + strings.ReplaceAll(text, "\n", "") + "\r\n"),
	}}
	written := new(itemWriter).append(nil, a, 0)
	var item struct {
		JSON   json.RawMessage `json:"json"`
		Base64 []byte          `json:"body_base64"`
	}
	if err := json.Unmarshal(written, &item); err != nil || !jsontext.Value(written).IsValid(jsontext.AllowDuplicateNames(true)) {
		t.Fatalf("%.200q gives %.400s: %v", text, written, err)
	}
	if asJSON = item.JSON != nil; asJSON && !bytes.HasSuffix(written, []byte(`"json":`+text+"}")) || !asJSON && string(item.Base64) != text {
		t.Fatalf("%.200q gives %.400s", text, written)
	}
	shallow := strings.Count(text, "[")+strings.Count(text, "{") <= maxItemDepth
	if valid := jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)); asJSON && !valid || shallow && valid && !asJSON {
		t.Fatalf("%.200q is embedded: %v, and valid: %v", text, asJSON, valid)
	}
	return asJSON
}

func TestOnlyPortableJSONStandsInABatchAsItIs(t *testing.T) {
	for body, want := range embedded {
		if got := checkItem(t, body); got != want {
			t.Errorf("%.100q is embedded: %v", body, got)
		}
	}
	if isEmbeddable([]byte("12\n"), []byte("text/plain")) || !isEmbeddable([]byte("[12]"), nil) {
		t.Error("without a JSON content type, just objects and arrays should be embedded")
	}
}

func TestNoChangeToABodyBreaksItsItem(t *testing.T) {
	const whole, alphabet = `{"name": "a longer text with \"é\ud83d\ude00", "n": [-10.5e+3, 0, true, null, {"b": false}]}`, "{}[]\",:\\u0d8 .eE-+\x1f\x7f\x80\xc3\xff!#"
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		body := whole
		for range 1 + random.IntN(2) {
			at, letter := random.IntN(len(body)), random.IntN(len(alphabet))
			body = body[:at] + alphabet[letter:letter+random.IntN(2)] + body[at+random.IntN(2):]
		}
		checkItem(t, body)
	}
}

func FuzzItem(f *testing.F) {
	for body := range embedded {
		f.Add(body[:min(len(body), 1000)])
	}
	f.Fuzz(func(t *testing.T, body string) { checkItem(t, body) })
}
