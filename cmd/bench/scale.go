package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/backlog"
	"github.com/hookwheel/hookwheel/bench/overload"
	"github.com/hookwheel/hookwheel/bench/targets"
)

func targetsCommand() *cobra.Command {
	config := targets.DefaultConfig()
	command := benchmark("targets", "Measure every throughput and latency target, in rounds that share their baselines", &config, targets.Run)
	command.PreRunE = findRelay(&config.RelayCommand)
	flags := command.Flags()
	flags.StringSliceVar(&config.Only, "only", nil, "run only these, and their baselines: "+strings.Join(config.Names(), ", "))
	flags.IntVar(&config.Rounds, "rounds", config.Rounds, "rounds to run; 0 only reports on --record")
	flags.DurationVar(&config.Duration, "duration", config.Duration, "length of each measured window")
	flags.IntVar(&config.Endpoints, "endpoints", config.Endpoints, "endpoints in that scenario, of which a tenth are active")
	flags.IntVar(&config.MaxOwed, "max-owed", config.MaxOwed, "deliveries by which batch and fan-out senders may run ahead; 0 for no limit")
	flags.StringVar(&config.Record, "record", "", "append each trial to this file as it ends, and report on all the rounds in it")
	flags.StringVar(&config.Plot, "plot", "", "draw the ratios in this SVG file")
	return command
}

func backlogCommand() *cobra.Command {
	config := backlog.DefaultConfig()
	command := benchmark("backlog", "Measure memory, restart time and drain rate with a large backlog", &config, backlog.Run)
	flags := command.Flags()
	flags.Int64Var(&config.Events, "events", config.Events, "size of the backlog; its memory is compared with that at a tenth")
	flags.DurationVar(&config.LiveDuration, "live-duration", config.LiveDuration, "how long the live rate is measured")
	return command
}

func overloadCommand() *cobra.Command {
	config := overload.DefaultConfig()
	command := benchmark("overload", "Offer twice the peak rate, and then a crowd of large uploads", &config, overload.Run)
	flags := command.Flags()
	flags.DurationVar(&config.PeakDuration, "peak-duration", config.PeakDuration, "how long the peak rate is measured")
	flags.DurationVar(&config.Duration, "duration", config.Duration, "length of the overload")
	flags.IntVar(&config.Connections, "connections", config.Connections, "concurrent senders in the overload")
	flags.IntVar(&config.Uploads, "uploads", config.Uploads, "concurrent senders of 25 MB bodies")
	flags.DurationVar(&config.UploadDuration, "upload-duration", config.UploadDuration, "how long they keep sending")
	return command
}
