package chaos

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

const maxEvents = 10_000_000

// Config describes a run. Its fields are the flags of `bench chaos`, which
// explain them.
type Config struct {
	Nodes       int
	Faults      int
	Kinds       []string
	Events      int
	Rate        int
	Size        int
	TimeLimit   time.Duration
	Drain       time.Duration
	MaxRecovery time.Duration
	PlantLoss   bool

	MixedVersions bool
	OldBinary     string
}

// DefaultConfig injects each kind of fault once, under a light load.
func DefaultConfig() Config {
	return Config{
		Nodes: 3, Faults: len(kinds()), Events: 2000, Rate: 500, Size: 256,
		TimeLimit: 30 * time.Minute, Drain: time.Minute,
	}
}

// KindNames lists the kinds of fault.
func KindNames() (names []string) {
	for _, kind := range kinds() {
		names = append(names, kind.name)
	}
	return names
}

// expectedEvents allows for the load that goes on until the last fault is over.
func (c Config) expectedEvents() int {
	const secondsPerFault = 6
	return min(maxEvents, max(c.Events, c.Rate*c.Faults*secondsPerFault))
}

func (c Config) check() error {
	problems := []error{
		trial.Among("kinds", c.Kinds, KindNames()),
		trial.InRange("faults", c.Faults, 0, 10_000),
		trial.InRange("events", c.Events, 1, maxEvents),
		trial.InRange("rate", c.Rate, 1, 50_000),
		trial.InRange("size", c.Size, payload.MinBytes, 1<<20),
		trial.InRange("time-limit", c.TimeLimit, time.Second, 6*time.Hour),
		trial.InRange("drain", c.Drain, time.Second, time.Hour),
		trial.InRange("max-recovery", c.MaxRecovery, 0, time.Hour),
	}
	if !slices.Contains([]int{1, 3, 4, 5}, c.Nodes) {
		problems = append(problems, fmt.Errorf("--nodes is %d; it must be 1, 3, 4 or 5", c.Nodes))
	}
	if c.MixedVersions && (c.Nodes == 1 || c.Faults < 3) {
		problems = append(problems, errors.New("--mixed-versions needs at least three nodes and three faults"))
	}
	if c.OldBinary != "" && !c.MixedVersions {
		problems = append(problems, errors.New("--old-binary is used only with --mixed-versions"))
	}

	return errors.Join(problems...)
}
