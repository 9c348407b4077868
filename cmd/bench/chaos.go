package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/chaos"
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
