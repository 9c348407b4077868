package sched

import (
	"bytes"
	"net/http"
	"time"
)

// MaxRetryAfter is the longest wait that a recipient can ask for.
const MaxRetryAfter = time.Hour

// ParseRetryAfter reads a Retry-After header, in seconds or as an HTTP date,
// and returns the wait that it asks for, up to [MaxRetryAfter]. Nonsense and
// past dates give 0.
func ParseRetryAfter(value []byte, now time.Time) time.Duration {
	value = bytes.TrimSpace(value)
	var wait time.Duration
	for _, c := range value {
		if c < '0' || c > '9' {
			return untilDate(value, now)
		}
		wait = min(wait*10+time.Duration(c-'0')*time.Second, MaxRetryAfter)
	}
	return wait
}

func untilDate(value []byte, now time.Time) time.Duration {
	date, err := http.ParseTime(string(value))
	if err != nil {
		return 0
	}
	return min(max(date.Sub(now), 0), MaxRetryAfter)
}
