package main

import (
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/apply"
)

func applyCommand() *cobra.Command {
	config := apply.DefaultConfig()
	command := benchmark("apply", "Time apply, export and prune with a large configuration file", &config, apply.Run)
	command.Flags().IntVar(&config.Channels, "channels", config.Channels, "channels, each with one endpoint")
	command.Flags().IntVar(&config.Nodes, "nodes", config.Nodes, "nodes in the cluster")
	return command
}
