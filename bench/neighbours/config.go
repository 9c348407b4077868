package neighbours

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
	"github.com/hookwheel/hookwheel/bench/neighbours/internal/loud"
)

const (
	allRow  = "all"
	loneRow = "lone"
)

// Config has the flags of `bench neighbours`, which explain its fields.
type Config struct {
	Only     []string      `json:"only,omitempty"`
	Beside   []string      `json:"beside"`
	Alone    time.Duration `json:"alone_ns"`
	Duration time.Duration `json:"duration_ns"`
	Drain    time.Duration `json:"drain_ns"`
	Scale    float64       `json:"scale"`
	History  int           `json:"history"`

	BaselineBinary string        `json:"baseline_binary,omitempty"`
	LoneRounds     int           `json:"lone_rounds"`
	LoneDuration   time.Duration `json:"lone_duration_ns"`

	// NeighbourCommand starts a process that calls Serve.
	NeighbourCommand []string `json:"-"`
}

// DefaultConfig is the run that the targets are for. Its window outlasts an attempt's timeout.
func DefaultConfig() Config {
	config := Config{
		Alone: 5 * time.Second, Duration: 15 * time.Second, Drain: 5 * time.Second, Scale: 1, History: 200_000,
		LoneRounds: 5, LoneDuration: 10 * time.Second,
	}
	for _, placement := range placements() {
		config.Beside = append(config.Beside, placement.String())
	}
	return config
}

func placements() []loud.Placement {
	return []loud.Placement{loud.OtherProject, loud.OtherChannel, loud.OtherEndpoints}
}

// Names lists what Config.Only may have.
func Names() (names []string) {
	for _, kind := range loud.Kinds() {
		names = append(names, kind.Name)
	}
	return append(names, allRow, loneRow)
}

func (c Config) check() error {
	problems := []error{
		trial.Among("only", c.Only, Names()),
		trial.Among("beside", c.Beside, DefaultConfig().Beside),
		trial.InRange("alone", c.Alone, time.Second, 10*time.Minute),
		trial.InRange("duration", c.Duration, time.Second, 10*time.Minute),
		trial.InRange("drain", c.Drain, time.Second, 10*time.Minute),
		trial.InRange("scale", c.Scale, 0.001, 1.5),
		trial.InRange("history", c.History, 20_000, 100_000_000),
		trial.InRange("lone-rounds", c.LoneRounds, 1, 25),
		trial.InRange("lone-duration", c.LoneDuration, time.Second, time.Hour),
	}
	if len(c.Beside) == 0 {
		problems = append(problems, errors.New("--beside needs at least one placement"))
	}
	if slices.Contains(c.Only, loneRow) && c.BaselineBinary == "" {
		problems = append(problems, errors.New("--only lone needs --baseline-binary"))
	}
	return errors.Join(problems...)
}

func (c Config) wants(name string) bool { return len(c.Only) == 0 || slices.Contains(c.Only, name) }

func (c Config) sizeOf(kind loud.Kind) int { return int(math.Ceil(c.Scale * float64(kind.Size))) }

// scenario is what one row runs.
type scenario struct {
	name      string
	placement loud.Placement
	kinds     []loud.Kind
}

// scenarios lists the chosen rows. Placements that are the same to a neighbour give one row.
func (c Config) scenarios() (list []scenario) {
	add := func(name string, closest loud.Placement, kinds ...loud.Kind) {
		var chosen []loud.Placement
		for _, placement := range placements() {
			if c.wants(name) && slices.Contains(c.Beside, placement.String()) {
				chosen = append(chosen, min(placement, closest))
			}
		}
		for _, placement := range slices.Compact(chosen) {
			list = append(list, scenario{name, placement, kinds})
		}
	}
	for _, kind := range loud.Kinds() {
		add(kind.Name, kind.Closest, kind)
	}
	add(allRow, loud.OtherEndpoints, slices.DeleteFunc(loud.Kinds(), func(kind loud.Kind) bool { return !kind.InAll })...)
	return list
}
