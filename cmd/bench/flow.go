package main

import (
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/flow"
)

func flowCommand() *cobra.Command {
	config := flow.DefaultConfig()
	command := benchmark("flow", "Measure isolation from hanging endpoints, a rate limit and a slow receiver", &config, flow.Run)
	flags := command.Flags()
	flags.StringSliceVar(&config.Scenarios, "scenarios", config.Scenarios, "scenarios to run")
	flags.IntVar(&config.Rounds, "rounds", config.Rounds, "rounds of each scenario")
	flags.DurationVar(&config.Warmup, "warmup", config.Warmup, "load before the measured window")
	flags.DurationVar(&config.Duration, "duration", config.Duration, "length of the measured window")
	flags.IntVar(&config.Hanging, "hanging", config.Hanging, "endpoints that hang beside the healthy one")
	return command
}
