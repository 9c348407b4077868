package input

import (
	"strings"
	"testing"
	"time"
)

func TestDuration(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "500ms": 500 * time.Millisecond, "1h30m": 90 * time.Minute, "7d": 7 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour,
		"1w": 7 * day, "1w2d": 9 * day, "7 days": 7 * day, "30m1h": 90 * time.Minute,
	} {
		if got, err := Duration(text); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "5", "d", "6M", "-1h", "1d-1h", "1h2d", "1d1d", "1,5h", "200000d", "106751d24h"} {
		if got, err := Duration(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func TestTime(t *testing.T) {
	now := time.Date(2030, 1, 31, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	for _, c := range []struct {
		text      string
		direction Direction
		want      string
	}{
		{"2h", Past, "2030-01-31T08:00:00Z"},
		{"1d", Future, "2030-02-01T10:00:00Z"},
		{"2030-01-02T03:04:05Z", Past, "2030-01-02T03:04:05Z"},
		{"2030-01-02T03:04:05.25-01:00", Past, "2030-01-02T04:04:05.25Z"},
		{"2030-01-02 03:04", Past, "2030-01-02T01:04:00Z"},
		{"2030-01-02", Future, "2030-01-01T22:00:00Z"},
	} {
		if got, err := Time(c.text, now, c.direction); err != nil || got.UTC().Format(time.RFC3339Nano) != c.want {
			t.Errorf("%q: got %s, %v; want %s", c.text, got, err, c.want)
		}
	}
	for _, text := range []string{"01/02/2030", "2030-02-30", "1893456000", "yesterday"} {
		if got, err := Time(text, now, Past); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func TestALineIsReadHoweverItWasSaved(t *testing.T) {
	for _, content := range []string{"a b", "a b\n", "a b \r\n\r\n", "\xef\xbb\xbfa b\n", "\xff\xfea\x00 \x00b\x00\r\x00\n\x00"} {
		if got, err := (&Files{Stdin: strings.NewReader(content)}).Line("-"); got != "a b" || err != nil {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
	for content, want := range map[string]string{
		"\n": "is empty", "hush\nhush": "more than one line", strings.Repeat("x", maxTextBytes+1): "limit of 1 MiB",
		"h\x00u\x00s\x00h\x00": "not UTF-8", "hush\xe9": "not UTF-8",
	} {
		if _, err := (&Files{Stdin: strings.NewReader(content)}).Line("-"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.20q: got %v, want %q", content, err, want)
		}
	}
}
