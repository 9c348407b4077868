package main

import (
	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/listen"
)

func listenCommand() *cobra.Command {
	config := listen.DefaultConfig()
	command := benchmark("listen", "Measure a listener's latency, and how it drains a backlog", &config, listen.Run)
	flags := command.Flags()
	flags.IntVar(&config.Samples, "samples", config.Samples, "events whose latency is measured")
	flags.IntVar(&config.Backlog, "backlog", config.Backlog, "events that wait for the listener")
	flags.IntVar(&config.Size, "size", config.Size, "bytes in each body")
	return command
}
