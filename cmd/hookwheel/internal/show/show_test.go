package show

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/input"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		`é 世界 "quoted" a\b 🎉`: `é 世界 "quoted" a\b 🎉`,
		"\x1b[2J\a\x7f":       `\x1b[2J\a\x7f`,
		"a\tb\r\n":            `a\tb\r\n`,
		"\u009b\u202e\u2028":  `\u009b\u202e\u2028`,
		"\x9b\xff":            `\x9b\xff`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestSafeJSONKeepsTheValue(t *testing.T) {
	const text = "é\x7f\u009b\u202e\U000e0001🎉"
	document := safeJSON(`"` + text + `"`)
	var got string
	if err := json.Unmarshal([]byte(document), &got); err != nil || got != text || Safe(document) != document {
		t.Errorf("%q reads as %q, %v", document, got, err)
	}
}

func TestDurationsAreShownAsFlagsTakeThem(t *testing.T) {
	for want, duration := range map[string]time.Duration{
		"0s": 0, "250µs": 250 * time.Microsecond, "1.5s": 1500 * time.Millisecond, "1m": time.Minute, "7h1s": 7*time.Hour + time.Second, "10d12h": 252 * time.Hour,
	} {
		got := Duration(duration)
		if back, err := input.Duration(got); got != want || back != duration {
			t.Errorf("%s is shown as %q and read as %s, %v; want %q", duration, got, back, err, want)
		}
	}
}
