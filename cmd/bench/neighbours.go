package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/neighbours"
)

func neighboursCommand() *cobra.Command {
	config := neighbours.DefaultConfig()
	command := benchmark("neighbours", "Measure a quiet sender alone and beside loud neighbours", &config, neighbours.Run)
	command.PreRunE = findOwn("loud-neighbour", &config.NeighbourCommand)
	flags := command.Flags()
	flags.StringSliceVar(&config.Only, "only", nil, "run only these: "+strings.Join(neighbours.Names(), ", "))
	flags.StringSliceVar(&config.Beside, "beside", config.Beside, "put the neighbour in another project, on another channel, or on other endpoints of the quiet channel")
	flags.DurationVar(&config.Alone, "alone", config.Alone, "how long the quiet sender is measured alone")
	flags.DurationVar(&config.Duration, "duration", config.Duration, "how long it is measured beside the neighbour")
	flags.DurationVar(&config.Drain, "drain", config.Drain, "how long after a window its events may arrive before they count as lost")
	flags.Float64Var(&config.Scale, "scale", config.Scale, "multiplies each neighbour's connections, senders, endpoints or hosts")
	flags.IntVar(&config.History, "history", config.History, "stored deliveries that the searches go through")
	flags.StringVar(&config.BaselineBinary, "baseline-binary", "", "the hookwheel to compare a lone owner's rate with (default: leave that row out)")
	flags.IntVar(&config.LoneRounds, "lone-rounds", config.LoneRounds, "rounds of that comparison; a round measures both binaries")
	flags.DurationVar(&config.LoneDuration, "lone-duration", config.LoneDuration, "length of each of its windows")
	return command
}

func loudNeighbourCommand() *cobra.Command {
	return &cobra.Command{
		Use: "loud-neighbour", Short: "Make one neighbour's traffic; `bench neighbours` starts it", Args: cobra.NoArgs, Hidden: true,
		RunE: func(command *cobra.Command, _ []string) error {
			return neighbours.Serve(command.Context(), command.InOrStdin())
		},
	}
}
