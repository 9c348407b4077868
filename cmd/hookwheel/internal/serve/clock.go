package serve

import (
	"os"
	"time"
)

// systemClock returns the machine's clock. For fault tests, which cannot set the clock
// of one process, HOOKWHEEL_TEST_CLOCK_FILE may name a file with a duration to add to it.
func systemClock() func() time.Time {
	path := os.Getenv("HOOKWHEEL_TEST_CLOCK_FILE")
	if path == "" {
		return time.Now
	}
	return func() time.Time {
		// A missing or empty file adds nothing.
		text, _ := os.ReadFile(path)
		offset, _ := time.ParseDuration(string(text))
		return time.Now().Add(offset)
	}
}
