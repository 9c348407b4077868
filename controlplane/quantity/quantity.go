// Package quantity reads numbers and durations as people type them, in the dashboard and on the command line.
// What could mean two things is refused.
package quantity

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const day = 24 * time.Hour

// number takes a separator only between groups of three digits, so that 1,5 is never read as 15.
var number = regexp.MustCompile(`^-?([1-9]\d{0,2}([,_ \x{a0}\x{202f}]\d{3})+(\.\d+)?|\d+(\.\d+)?|\.\d+)$`)

// ParseNumber reads a number such as "0.5" or "1,000".
func ParseNumber(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.Map(func(r rune) rune {
		if r == ',' || r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return r
	}, text), 64)
	if err != nil || !number.MatchString(text) {
		return 0, fmt.Errorf("“%.64s” is not a number like 0.5 or 1,000", text)
	}
	return n, nil
}

var (
	durationPart = regexp.MustCompile(`^([\d.,_]+)\s*(\pL+)\s*`)
	// capitalM matches a unit that could mean months or minutes.
	capitalM = regexp.MustCompile(`M(\PL|$)`)
	units    = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

// ParseDuration reads a length of time such as "90s", "1h 30m", "7d" or "2 weeks". The larger units come first.
func ParseDuration(text string) (time.Duration, error) {
	if n, err := ParseNumber(text); err == nil && n == 0 {
		return 0, nil
	} else if n > 0 {
		return 0, fmt.Errorf("“%.64s” needs a unit, such as s, m, h or d", text)
	}
	unreadable := fmt.Errorf("“%.64s” is not a duration like 30s, 5m, 24h or 7d", text)
	if capitalM.MatchString(text) {
		return 0, unreadable
	}
	var total time.Duration
	for rest, previous := strings.ToLower(text), time.Duration(math.MaxInt64); ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, unreadable
		}
		n, err := ParseNumber(part[1])
		unit := units[part[2]]
		if singular := strings.TrimSuffix(part[2], "s"); unit == 0 && !strings.HasSuffix(singular, "s") {
			unit = units[singular]
		}
		if err != nil || unit == 0 || unit >= previous {
			return 0, unreadable
		}
		if n*float64(unit)+float64(total) >= math.MaxInt64 {
			return 0, fmt.Errorf("“%.64s” is too long", text)
		}
		total += time.Duration(math.Round(n * float64(unit)))
		if rest, previous = rest[len(part[0]):], unit; rest == "" {
			return total, nil
		}
	}
}
