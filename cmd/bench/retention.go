package main

import (
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/retention"
)

func retentionCommand() *cobra.Command {
	config := retention.DefaultConfig()
	command := benchmark("retention", "Plot disk use and throughput under steady load with a short retention", &config, retention.Run)
	flags := command.Flags()
	flags.DurationVar(&config.Duration, "duration", config.Duration, "length of the load")
	flags.DurationVar(&config.PayloadRetention, "payload-retention", config.PayloadRetention, "how long payloads are kept")
	flags.DurationVar(&config.HistoryRetention, "history-retention", config.HistoryRetention, "how long history is kept")
	flags.Float64Var(&config.Rate, "rate", config.Rate, "events offered a second; 0 for as many as are accepted")
	flags.IntVar(&config.Size, "size", config.Size, "bytes in each body")
	flags.IntVar(&config.Nodes, "nodes", config.Nodes, "nodes in the cluster")
	flags.StringVar(&config.Plot, "plot", config.Plot, "the SVG file to write")
	return command
}
