package main

import (
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/chaos"
	"github.com/hookwheel/hookwheel/bench/heal"
)

func chaosCommand() *cobra.Command {
	config := chaos.DefaultConfig()
	command := benchmark("chaos", "Inject faults under load, and check that nothing is lost", &config, chaos.Run)
	flags := command.Flags()
	flags.IntVar(&config.Nodes, "nodes", config.Nodes, "nodes in the cluster: 1, 3, 4 or 5")
	flags.IntVar(&config.Faults, "faults", config.Faults, "faults to inject, one after another")
	flags.StringSliceVar(&config.Kinds, "kinds", nil, "kinds of fault to choose from (default: all of "+strings.Join(chaos.KindNames(), ", ")+")")
	flags.IntVar(&config.Events, "events", config.Events, "bulk events that must be acknowledged; the load goes on until they are")
	flags.IntVar(&config.Rate, "rate", config.Rate, "bulk events offered a second")
	flags.IntVar(&config.Size, "size", config.Size, "body size in bytes")
	flags.DurationVar(&config.TimeLimit, "time-limit", config.TimeLimit, "fail a run that takes longer")
	flags.DurationVar(&config.Drain, "drain", config.Drain, "how long the backlog may stand still before it counts as stuck or lost")
	flags.DurationVar(&config.MaxRecovery, "max-recovery", 0, "fail if work resumes later than this after a leader's kill -9 (default: only report it)")
	flags.BoolVar(&config.PlantLoss, "plant-loss", false, "make the receiver swallow one delivery, which must fail the run")
	flags.BoolVar(&config.MixedVersions, "mixed-versions", false, "found the cluster on --old-binary, and upgrade it over the first third of the faults")
	flags.StringVar(&config.OldBinary, "old-binary", "", oldBinaryUsage)
	return command
}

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
