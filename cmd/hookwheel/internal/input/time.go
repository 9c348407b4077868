package input

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
)

// Duration reads what time.ParseDuration does, and days of 24 hours in front:
// "7d", "1d12h". It refuses a negative one.
func Duration(text string) (time.Duration, error) {
	const hoursPerDay = 24
	days, rest, found := strings.Cut(text, "d")
	if !found {
		days, rest = "0", text
	}
	daysAsHours, daysErr := time.ParseDuration(days + "h")
	remainder, err := time.ParseDuration(cmp.Or(rest, "0"))
	if daysErr != nil || err != nil || text == "" || strings.Contains(text, "-") || strings.Trim(days, "0123456789.") != "" ||
		daysAsHours > (math.MaxInt64-remainder)/hoursPerDay {
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 90s, 1h30m or 7d", text)
	}
	return daysAsHours*hoursPerDay + remainder, nil
}

// Direction says which way from now a duration counts when it stands for a time.
type Direction int

// The directions.
const (
	Past   Direction = -1
	Future Direction = 1
)

// Time reads an RFC 3339 time, a date or time in now's zone, or a distance from now.
func Time(text string, now time.Time, direction Direction) (time.Time, error) {
	if distance, err := Duration(text); err == nil {
		return now.Add(distance * time.Duration(direction)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 2030-01-31 or 2030-01-31T09:00:00Z, nor a duration such as 2h or 7d", text)
}

// DurationValue is a flag that takes what Duration does.
type DurationValue time.Duration

// Set implements pflag.Value.
func (v *DurationValue) Set(text string) error {
	duration, err := Duration(text)
	*v = DurationValue(duration)
	return err
}

// String implements pflag.Value.
func (v *DurationValue) String() string { return time.Duration(*v).String() }

// Type implements pflag.Value.
func (v *DurationValue) Type() string { return "duration" }
