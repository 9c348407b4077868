package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/recovery"
)

func replayCommand() *cobra.Command {
	var config recovery.ReplayConfig
	command := benchmark("replay", "Replay dead deliveries beside live traffic, and kill the leader midway", &config, recovery.RunReplay)
	flags := command.Flags()
	flags.IntVar(&config.Deliveries, "deliveries", 500_000, "dead deliveries to replay")
	flags.DurationVar(&config.Baseline, "baseline", 5*time.Second, "how long live traffic runs before the replay")
	return command
}

func searchCommand() *cobra.Command {
	var config recovery.SearchConfig
	command := benchmark("search", "Time the first page of each indexed filter in a small and a large history, and the dashboard's pages", &config, recovery.RunSearch)
	flags := command.Flags()
	flags.IntVar(&config.Small, "small", 50_000, "stored deliveries at first")
	flags.IntVar(&config.Large, "large", 5_000_000, "stored deliveries in the end")
	flags.IntVar(&config.Rounds, "rounds", 31, "times that each filter is asked for at each size")
	flags.IntVar(&config.Endpoints, "endpoints", 50_000, "endpoints when the dashboard is timed")
	flags.StringVar(&config.Keep, "keep", "", "a new `directory` to leave the node's data in")
	return command
}
