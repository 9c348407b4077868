package form

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// This file reads numbers, durations and lists as people type them. What could mean two things is refused.

const day = 24 * time.Hour

// quote repeats the start of a typed text in a message.
func quote(text string) string { return fmt.Sprintf("“%.64s”", text) }

// number takes a separator only between groups of three digits, so that 1,5 is never read as 15.
var number = regexp.MustCompile(`^-?([1-9]\d{0,2}([,_ \x{a0}\x{202f}]\d{3})+(\.\d+)?|\d+(\.\d+)?|\.\d+)$`)

func parseNumber(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.Map(func(r rune) rune {
		if r == ',' || r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return r
	}, text), 64)
	if err != nil || !number.MatchString(text) {
		return 0, fmt.Errorf("%s is not a number like 0.5 or 1,000", quote(text))
	}
	return n, nil
}

// parseWhole reads a count. If the name of its field says that it counts bytes or milliseconds, it may have a unit.
func parseWhole(name, text string) (int32, error) {
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	n, err := parseNumber(strings.TrimSpace(digits))
	want := "a whole number like 20 or 1,000"
	switch unit := text[len(digits):]; {
	case strings.HasSuffix(name, "_bytes") && unit != "":
		size, unitErr := humanize.ParseBytes("1" + unit)
		n, err, want = math.Round(n*float64(size)), cmp.Or(err, unitErr), "a size like 4,096 or 64 KiB"
	case strings.HasSuffix(name, "_ms") && unit != "":
		var span time.Duration
		span, err = ParseDuration(text)
		n, want = float64(span)/float64(time.Millisecond), "a whole number of milliseconds, like 250 or 2s"
	case unit != "", strings.Contains(text, "."): // To some, 1.000 is a thousand.
		err = strconv.ErrSyntax
	}
	switch {
	case err != nil || n != math.Trunc(n):
		return 0, fmt.Errorf("%s is not %s", quote(text), want)
	case math.Abs(n) > math.MaxInt32:
		return 0, fmt.Errorf("%s is too large", quote(text))
	}
	return int32(n), nil
}

var (
	durationPart = regexp.MustCompile(`^([\d.,_]+)\s*(\pL+)\s*`)
	units        = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

// ParseDuration reads a length of time such as "90s", "1h 30m", "7d" or "2 weeks". The larger units come first.
func ParseDuration(text string) (time.Duration, error) {
	if n, err := parseNumber(text); err == nil && n == 0 {
		return 0, nil
	} else if n > 0 {
		return 0, fmt.Errorf("%s needs a unit, such as s, m, h or d", quote(text))
	}
	unreadable := fmt.Errorf("%s is not a duration like 30s, 5m, 24h or 7d", quote(text))
	var total time.Duration
	for rest, previous := strings.ToLower(text), time.Duration(math.MaxInt64); ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, unreadable
		}
		n, err := parseNumber(part[1])
		unit := units[part[2]]
		if singular := strings.TrimSuffix(part[2], "s"); unit == 0 && !strings.HasSuffix(singular, "s") {
			unit = units[singular]
		}
		if err != nil || unit == 0 || unit >= previous {
			return 0, unreadable
		}
		if n*float64(unit)+float64(total) >= math.MaxInt64 {
			return 0, fmt.Errorf("%s is too long", quote(text))
		}
		total += time.Duration(math.Round(n * float64(unit)))
		if rest, previous = rest[len(part[0]):], unit; rest == "" {
			return total, nil
		}
	}
}

func writeDuration(span time.Duration) string {
	if span > day && span%day == 0 {
		return fmt.Sprintf("%dd", span/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(span.String())
}

func separates(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }

// joinList writes a list on one line, with quotes around an item that splitList would take apart.
func joinList(items []string) string {
	for i, item := range items {
		if strings.ContainsFunc(item, separates) || strings.HasPrefix(item, `"`) {
			items[i] = strconv.Quote(item)
		}
	}
	return strings.Join(items, ", ")
}

// splitList reads items that have commas, semicolons or spaces between them.
func splitList(text string) (items []string, err error) {
	for {
		if text = strings.TrimLeftFunc(text, separates); text == "" {
			return items, nil
		}
		item := text
		if end := strings.IndexFunc(text, separates); end >= 0 {
			item = text[:end]
		}
		length := len(item)
		if text[0] == '"' {
			if item, err = strconv.QuotedPrefix(text); err != nil {
				return nil, errors.New("a quotation mark is not closed")
			}
			length = len(item)
			item, _ = strconv.Unquote(item) // QuotedPrefix has checked it.
		}
		items, text = append(items, item), text[length:]
	}
}

func splitLines(text string) (items []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			items = append(items, line)
		}
	}
	return items
}

var spaceBeforeUnit = regexp.MustCompile(`(\d)\s+(\pL)`)

// splitDurations reads "1h 30m" as one duration in a list that has commas, and as two in a list that has none.
func splitDurations(text string) (items []string) {
	parts := strings.FieldsFunc(spaceBeforeUnit.ReplaceAllString(text, "$1$2"), func(r rune) bool { return r == ',' || r == ';' })
	for _, part := range parts {
		part = strings.TrimSpace(part)
		if _, err := ParseDuration(part); err == nil && len(parts) > 1 {
			items = append(items, part)
		} else {
			items = append(items, strings.Fields(part)...)
		}
	}
	return items
}
