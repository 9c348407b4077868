package main

import (
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/heal"
)

func healCommand() *cobra.Command {
	config := heal.DefaultConfig()
	command := benchmark("heal", "Measure how a large cluster catches up, refills, restarts and upgrades under load", &config, heal.Run)
	flags := command.Flags()
	flags.StringSliceVar(&config.Phases, "phases", config.Phases, "what to measure, from "+strings.Join(heal.PhaseNames(), ", "))
	flags.Var((*byteSize)(&config.Store), "store", "the size of a node's replicas together")
	flags.Var((*byteSize)(&config.SmallStore), "small-store", "a smaller size to measure first and compare with; 0 for none")
	flags.Float64Var(&config.Rate, "rate", 0, "events offered a second (default: half of the peak, which is measured first)")
	flags.DurationVar(&config.Baseline, "baseline", config.Baseline, "how long the peak rate, and the baseline before each phase, are measured")
	flags.DurationVar(&config.Away, "away", config.Away, "how long a node is down in phase away")
	flags.DurationVar(&config.ShortAway, "short-away", config.ShortAway, "how long a node is down in phase away-kill")
	flags.DurationVar(&config.TimeLimit, "time-limit", config.TimeLimit, "fail a run that takes longer")
	flags.StringVar(&config.OldBinary, "old-binary", "", oldBinaryUsage)
	return command
}

// byteSize is a flag's value such as 10GiB.
type byteSize uint64

func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }

// Type names the kind of value in the help.
func (*byteSize) Type() string { return "size" }

// Set parses the value.
func (b *byteSize) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	*b = byteSize(bytes)
	return err
}
