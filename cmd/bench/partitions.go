package main

import (
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/partitions"
)

func partitionsCommand() *cobra.Command {
	config := partitions.DefaultConfig()
	command := benchmark("partitions", "Measure what idle and busy partitions cost, and how quickly they fail over", &config, partitions.Run)
	flags := command.Flags()
	flags.IntSliceVar(&config.Partitions, "partitions", config.Partitions, "numbers of partitions")
	flags.IntSliceVar(&config.Nodes, "nodes", config.Nodes, "numbers of nodes")
	flags.DurationVar(&config.Settle, "settle", config.Settle, "how long a cluster is idle before it is measured")
	flags.DurationVar(&config.Idle, "idle", config.Idle, "how long the idle cost is measured for")
	flags.DurationVar(&config.Busy, "busy", config.Busy, "how long every partition is written to; 0 leaves that out")
	return command
}
