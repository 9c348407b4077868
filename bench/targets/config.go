package targets

import (
	"errors"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/load"
)

// Config has the flags of `bench targets`, which explain its fields.
type Config struct {
	Only, Skip       []string
	Rounds           int
	MinorRounds      int
	Warmup, Duration time.Duration
	Endpoints        int
	AgedEvents       int64
	SpreadPartitions int
	MaxOwed          int
	PayloadDir       string
	OldBinary        string
	Record           string
	Plot             string
	// RelayCommand and BridgeBinary are as in load.Config.
	RelayCommand []string
	BridgeBinary string
}

// DefaultConfig is the run that the targets are for.
func DefaultConfig() Config {
	return Config{
		Rounds: 3, MinorRounds: 1, Warmup: 2 * time.Second, Duration: 30 * time.Second,
		Endpoints: 100_000, AgedEvents: 20_000_000, MaxOwed: 10_000,
	}
}

// RowNames lists the rows that run by default, and those that run only when they are selected.
func RowNames() (usual, extra []string) {
	for _, row := range rows() {
		if row.extra {
			extra = append(extra, row.name)
		} else {
			usual = append(usual, row.name)
		}
	}
	return usual, extra
}

func (c Config) check() error {
	usual, extra := RowNames()
	return errors.Join(
		trial.Among("only", c.Only, slices.Concat(usual, extra)),
		trial.Among("skip", c.Skip, slices.Concat(usual, extra)),
		trial.InRange("rounds", c.Rounds, 0, 25),
		trial.InRange("minor-rounds", c.MinorRounds, 1, 25),
		trial.InRange("warmup", c.Warmup, 0, time.Minute),
		trial.InRange("duration", c.Duration, 100*time.Millisecond, time.Hour),
		trial.InRange("endpoints", c.Endpoints, 10, 1_000_000),
		trial.InRange("aged-events", c.AgedEvents, 1000, 100_000_000),
		trial.InRange("spread-partitions", c.SpreadPartitions, 0, 256),
		trial.InRange("max-owed", c.MaxOwed, 0, 1_000_000_000),
	)
}

func (c Config) selects(r row) bool {
	return !slices.Contains(c.Skip, r.name) && (slices.Contains(c.Only, r.name) || len(c.Only) == 0 && !r.extra)
}

// chosen lists the scenarios that the selected rows need, each once.
func (c Config) chosen() []scenario {
	var needed []string
	for _, row := range rows() {
		for _, comparison := range row.comparisons {
			if c.selects(row) {
				needed = append(needed, comparison.scenario, comparison.baseline)
			}
		}
	}
	return slices.DeleteFunc(c.scenarios(), func(s scenario) bool { return !slices.Contains(needed, s.name) })
}

// trial describes a scenario's measurement in one round.
func (c Config) trial(s scenario, round int) load.Trial {
	t := load.Trial{Name: s.name, Round: round, Subject: s.subject, Config: load.DefaultConfig()}
	t.Config.Sizes, t.Config.Warmup, t.Config.Duration = []int{1 << 10}, c.Warmup, c.Duration
	t.Config.RelayCommand, t.Config.BridgeBinary = c.RelayCommand, c.BridgeBinary
	t.Config.Drain, t.Config.Stall = time.Hour, trial.StallLimit
	if s.adjust != nil {
		s.adjust(&t.Config)
	}
	if s.old {
		t.Binary = c.OldBinary
	}
	return t
}
