package sched

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxRetryAfter is the longest wait that a recipient can ask for.
const MaxRetryAfter = time.Hour

// maxRetryAfterBytes bounds the work that one answer can cause.
const maxRetryAfterBytes = 1 << 10

// These patterns see the value in upper case.
var (
	// weekdayOrComment matches the parts of a date that add nothing to it. Without the weekday's
	// comma, every comma that is left separates the items of a list.
	weekdayOrComment = regexp.MustCompile(`\b(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,?|\([^)]*\)`)
	numberAndUnit    = regexp.MustCompile(`^\+?(\d+\.?\d*|\.\d+) ?([A-Z]*)$`)
	// dateParts matches the text before the time of day, the time, a zone's name, an offset, and a
	// final year. A name after an offset adds nothing.
	dateParts = regexp.MustCompile(`^(.+?)[ T](\d?\d:\d\d(?::\d\d(?:\.\d+)?)?) ?([A-Z]*)(?:([+-]\d\d):?(\d\d)?(?: [A-Z]+)?)?( \d{4})?$`)
)

var dateLayouts = []string{"2 Jan 2006", "2 Jan 06", "2-Jan-06", "2-Jan-2006", "2 January 2006", "Jan 2 2006", "2006-1-2"}

// zoneHours has the offsets of the zones that RFC 5322 names. A time with no zone is in UTC.
var zoneHours = map[string]time.Duration{
	"": 0, "GMT": 0, "UTC": 0, "UT": 0, "Z": 0,
	"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}

var unitSeconds = map[string]float64{
	"": 1, "S": 1, "SEC": 1, "SECS": 1, "SECOND": 1, "SECONDS": 1, "MS": 0.001,
	"M": 60, "MIN": 60, "MINUTE": 60, "MINUTES": 60, "H": 3600, "HOUR": 3600, "HOURS": 3600,
}

// ParseRetryAfter returns the wait that a Retry-After header asks for, up to
// [MaxRetryAfter]. Besides whole seconds and HTTP dates it takes what servers
// send in their place: fractions, units, Unix times, and dates in the forms of
// RFC 5322 and ISO 8601. Of a comma-separated list it takes the longest wait.
// Nonsense and past times give 0.
func ParseRetryAfter(value []byte, now time.Time) time.Duration {
	text := strings.ToUpper(string(value[:min(len(value), maxRetryAfterBytes)]))
	var longest time.Duration
	for item := range strings.SplitSeq(weekdayOrComment.ReplaceAllString(text, ""), ",") {
		item, _, _ = strings.Cut(item, ";")
		item = strings.Trim(strings.Join(strings.Fields(item), " "), `" `)
		longest = max(longest, waitOf(item, now))
	}
	return min(longest, MaxRetryAfter)
}

func waitOf(item string, now time.Time) time.Duration {
	if match := numberAndUnit.FindStringSubmatch(item); match != nil && unitSeconds[match[2]] > 0 {
		number, _ := strconv.ParseFloat(match[1], 64) // The only error comes with infinity.
		return waitOfSeconds(number*unitSeconds[match[2]], now)
	}
	if date, ok := parseDate(item); ok {
		return date.Sub(now)
	}
	wait, _ := time.ParseDuration(strings.ToLower(item)) // Such as "1m30s"; nonsense gives 0.
	return wait
}

// waitOfSeconds takes a number for a Unix time, in seconds or milliseconds, if
// that time is within a year of now. As a delay it would be decades.
func waitOfSeconds(seconds float64, now time.Time) time.Duration {
	const year = 365 * 24 * 60 * 60
	for _, perSecond := range [...]float64{1, 1000} {
		if ahead := seconds/perSecond - float64(now.Unix()); -year < ahead && ahead < year {
			return time.UnixMilli(int64(seconds * (1000 / perSecond))).Sub(now)
		}
	}
	if seconds >= MaxRetryAfter.Seconds() {
		return MaxRetryAfter
	}
	return time.Duration(seconds * float64(time.Second))
}

func parseDate(item string) (time.Time, bool) {
	match := dateParts.FindStringSubmatch(item)
	if match == nil {
		return time.Time{}, false
	}
	day, clock, zone, hours, minutes := match[1]+match[6], match[2], match[3], match[4], match[5]
	named, known := zoneHours[zone]
	if !known {
		return time.Time{}, false
	}
	offset := named * time.Hour
	if hours != "" {
		offset, _ = time.ParseDuration(hours + "h0" + minutes + "m") // The pattern allows only digits here.
	}
	if strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout+" 15:04:05", day+" "+clock); err == nil {
			return date.Add(-offset), true
		}
	}
	return time.Time{}, false
}
