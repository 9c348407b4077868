package neighbours

import (
	"context"
	"slices"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/load"
	"github.com/hookwheel/hookwheel/bench/session"
)

const leastLoneRatio = 0.97

// Lone compares what an owner with no neighbours gets from two binaries.
type Lone struct {
	Rounds []LoneRound    `json:"rounds"`
	Checks summary.Checks `json:"checks"`
	// Error says why the rounds ended early.
	Error string `json:"error,omitempty"`
}

// LoneRound is one measurement of each binary.
type LoneRound struct {
	Baseline load.Outcome `json:"baseline"`
	Subject  load.Outcome `json:"subject"`
}

func measureLone(ctx context.Context, s *session.Session, config Config) *Lone {
	shape := load.DefaultConfig()
	shape.Sizes, shape.Duration = []int{1 << 10}, config.LoneDuration
	type side struct {
		name, binary string
		outcome      *load.Outcome
	}
	lone := &Lone{}
	defer lone.judge()
	for number := 1; number <= config.LoneRounds; number++ {
		var round LoneRound
		sides := []side{{"lone-baseline", config.BaselineBinary, &round.Baseline}, {loneRow, "", &round.Subject}}
		// Taking turns to go first cancels a steady drift in the machine's speed.
		if number%2 == 0 {
			slices.Reverse(sides)
		}
		for _, side := range sides {
			outcome, err := load.Trial{Name: side.name, Round: number, Binary: side.binary, Config: shape}.Measure(ctx, s)
			if *side.outcome = outcome; err != nil {
				lone.Error = err.Error()
				return lone
			}
		}
		lone.Rounds = append(lone.Rounds, round)
	}
	return lone
}

func (l *Lone) judge() {
	add := func(name string, target summary.Target, of func(LoneRound) float64) {
		l.Checks = append(l.Checks, target.Judge("lone: "+name, summary.Of(l.Rounds, of)))
	}
	add("the baseline's delivered a second", summary.Target{}, func(r LoneRound) float64 { return r.Baseline.DeliveredPerSecond })
	add("delivered a second, over the baseline's", summary.AtLeast(leastLoneRatio), func(r LoneRound) float64 {
		return summary.Ratio(r.Subject.DeliveredPerSecond, r.Baseline.DeliveredPerSecond)
	})
	add("CPU per delivery, over the baseline's", summary.Target{}, func(r LoneRound) float64 {
		return summary.Ratio(r.Subject.CPUMicroseconds, r.Baseline.CPUMicroseconds)
	})
}
