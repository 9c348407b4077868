package heal

import (
	"errors"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

// The phases. A wipe comes first, while the live traffic has added least to the store.
const (
	phaseWipe     = "wipe"
	phaseAway     = "away"
	phaseWipeKill = "wipe-kill"
	phaseAwayKill = "away-kill"
	phaseRestart  = "restart"
	phaseUpgrade  = "upgrade"
)

// Config describes a run. Its fields are the flags of `bench heal`, which explain them.
type Config struct {
	Phases     []string      `json:"phases"`
	Store      uint64        `json:"store_bytes"`
	SmallStore uint64        `json:"small_store_bytes"`
	Rate       float64       `json:"-"`
	Baseline   time.Duration `json:"baseline_ns"`
	Away       time.Duration `json:"away_ns"`
	ShortAway  time.Duration `json:"short_away_ns"`
	TimeLimit  time.Duration `json:"-"`
	OldBinary  string        `json:"-"`
}

// DefaultConfig is the full run.
func DefaultConfig() Config {
	return Config{
		Phases: PhaseNames(), Store: 10 << 30, SmallStore: 1 << 30,
		Baseline: 10 * time.Second, Away: 2 * time.Minute, ShortAway: 30 * time.Second, TimeLimit: time.Hour,
	}
}

// PhaseNames lists the phases, in the order in which they run.
func PhaseNames() []string {
	return []string{phaseWipe, phaseAway, phaseWipeKill, phaseAwayKill, phaseRestart, phaseUpgrade}
}

func (c Config) has(phase string) bool { return slices.Contains(c.Phases, phase) }

// sizes lists the sizes of store at which there is something to measure.
func (c Config) sizes() []uint64 {
	switch {
	case !slices.ContainsFunc(c.Phases, func(phase string) bool { return phase != phaseUpgrade }):
		return nil
	case c.SmallStore == 0 || c.SmallStore >= c.Store:
		return []uint64{c.Store}
	default:
		return []uint64{c.SmallStore, c.Store}
	}
}

func (c Config) check() error {
	// A cluster replaces a member that has been silent for 10 minutes.
	const longestAbsence = 9 * time.Minute
	problems := []error{
		trial.Among("phases", c.Phases, PhaseNames()),
		trial.InRange("store", c.Store, 1<<20, 1<<40),
		trial.InRange("rate", c.Rate, 0, fastestRate),
		trial.InRange("baseline", c.Baseline, time.Second, 10*time.Minute),
		trial.InRange("away", c.Away, time.Second, longestAbsence),
		trial.InRange("short-away", c.ShortAway, time.Second, longestAbsence),
		trial.InRange("time-limit", c.TimeLimit, time.Second, 24*time.Hour),
	}
	if len(c.Phases) == 0 {
		problems = append(problems, errors.New("--phases is empty"))
	}

	return errors.Join(problems...)
}
