package input

import (
	"fmt"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/controlplane/quantity"
)

// Duration reads what the dashboard does, such as "1d12h" or "2w", and whatever
// else time.ParseDuration does. It refuses a negative one.
func Duration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil {
		duration, err = quantity.ParseDuration(text)
	}
	if err != nil || strings.Contains(text, "-") {
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 90s, 1h30m, 7d or 2w", text)
	}
	return duration, nil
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
