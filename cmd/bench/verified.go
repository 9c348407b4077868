package main

import (
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/verified"
)

func verifiedCommand() *cobra.Command {
	config := verified.DefaultConfig()
	command := benchmark("verified", "Measure GitHub's verification with a two-field filter against the plain rate", &config, verified.Run)
	flags := command.Flags()
	flags.IntVar(&config.Size, "size", config.Size, "bytes in each body")
	flags.IntVar(&config.Connections, "connections", config.Connections, "senders, each of which waits for its answer")
	flags.IntVar(&config.Rounds, "rounds", config.Rounds, "rounds of each setup")
	flags.DurationVar(&config.Warmup, "warmup", config.Warmup, "load before the measured window")
	flags.DurationVar(&config.Duration, "duration", config.Duration, "length of the measured window")
	return command
}
