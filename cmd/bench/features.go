package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/apply"
	"github.com/hookwheel/hookwheel/bench/listen"
	"github.com/hookwheel/hookwheel/bench/recovery"
	"github.com/hookwheel/hookwheel/bench/retention"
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

func applyCommand() *cobra.Command {
	config := apply.DefaultConfig()
	command := benchmark("apply", "Time apply, export and prune with a large configuration file", &config, apply.Run)
	command.Flags().IntVar(&config.Channels, "channels", config.Channels, "channels, each with one endpoint")
	command.Flags().IntVar(&config.Nodes, "nodes", config.Nodes, "nodes in the cluster")
	return command
}

func listenCommand() *cobra.Command {
	config := listen.DefaultConfig()
	command := benchmark("listen", "Measure a listener's latency, and how it drains a backlog", &config, listen.Run)
	flags := command.Flags()
	flags.IntVar(&config.Samples, "samples", config.Samples, "events whose latency is measured")
	flags.IntVar(&config.Backlog, "backlog", config.Backlog, "events that wait for the listener")
	flags.IntVar(&config.Size, "size", config.Size, "bytes in each body")
	return command
}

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
