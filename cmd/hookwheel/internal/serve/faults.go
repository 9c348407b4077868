package serve

import (
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/hookwheel/hookwheel/controlplane/node"
)

// injectFaults serves fault tests, which cannot set one process's clock or slow its disk from
// outside. Each variable names a file that holds a duration, which the test may change at any time.
func injectFaults(config *node.Config) {
	if path := os.Getenv("HOOKWHEEL_TEST_CLOCK_FILE"); path != "" {
		config.SystemClock = func() time.Time { return time.Now().Add(durationIn(path)) }
	}
	if path := os.Getenv("HOOKWHEEL_TEST_DISK_DELAY_FILE"); path != "" {
		config.FS = errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
				time.Sleep(durationIn(path))
			}
			return nil
		}))
	}
}

// durationIn returns 0 for a file that is missing or empty.
func durationIn(path string) time.Duration {
	text, _ := os.ReadFile(path)
	duration, _ := time.ParseDuration(string(text))
	return duration
}
