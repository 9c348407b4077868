package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/bench/backlog"
	"github.com/hookwheel/hookwheel/bench/flow"
	"github.com/hookwheel/hookwheel/bench/load"
	"github.com/hookwheel/hookwheel/bench/overload"
	"github.com/hookwheel/hookwheel/bench/relay"
	"github.com/hookwheel/hookwheel/bench/targets"
	"github.com/hookwheel/hookwheel/bench/verified"
)

func runCommand() *cobra.Command {
	config := load.DefaultConfig()
	command := benchmark("run", "Measure throughput, latency and cost against a stateless relay", &config, load.Run)
	command.PreRunE = findOwn("relay", &config.RelayCommand)
	flags := command.Flags()
	flags.IntSliceVar(&config.Sizes, "sizes", config.Sizes, "body sizes in bytes")
	flags.BoolVar(&config.Soak, "soak", false, "measure the relay for only 10 s, in a long run that is not about the ratio")
	flags.IntVar(&config.Rounds, "rounds", config.Rounds, "rounds at each size; a round measures both sides")
	flags.IntVar(&config.Connections, "connections", config.Connections, "concurrent senders")
	flags.Float64Var(&config.Rate, "rate", config.Rate, "events offered a second (default: a closed loop, as fast as they are taken)")
	flags.DurationVar(&config.Warmup, "warmup", config.Warmup, "load before the measured window")
	flags.DurationVar(&config.Duration, "duration", config.Duration, "length of the measured window")
	flags.DurationVar(&config.Drain, "drain", config.Drain, "how long a backlog may take to arrive before it counts as lost")
	flags.IntVar(&config.MaxEvents, "max-events", config.MaxEvents, "fail a trial that would send more events than this")
	flags.IntVar(&config.MaxOwed, "max-owed", 0, "hold the senders back while more deliveries than this are outstanding (default: no limit)")
	flags.IntVar(&config.LargeEvery, "large-every", 0, "make one body in this many 25 MB")
	flags.BoolVar(&config.HTTPS, "https", false, "deliver over HTTPS")
	flags.IntVar(&config.Nodes, "nodes", config.Nodes, "nodes, which all take load; 3 or more keep three replicas")
	flags.IntVar(&config.Batch, "batch", 0, "use batch publish, with this many events a request")
	flags.IntVar(&config.Channels, "channels", config.Channels, "channels that take turns, each with its own endpoints")
	flags.IntVar(&config.FanOut, "fan-out", config.FanOut, "endpoints on each channel")
	flags.IntVar(&config.IdleEndpoints, "idle-endpoints", 0, "further endpoints, each on its own channel, that get nothing")
	flags.IntVar(&config.Partitions, "partitions", 0, "the cluster's partitions (default: the node's own default)")
	flags.IntVar(&config.DeliveryBatch, "delivery-batch", 0, "deliver in batches of up to this many events")
	flags.BoolVar(&config.Keyed, "keyed", false, "give each event an idempotency key")
	flags.BoolVar(&config.Verified, "verified", false, "sign and key each event as GitHub does, for channels with that preset")
	flags.BoolVar(&config.InboundTLS, "inbound-tls", false, "send events over TLS")
	flags.BoolVar(&config.Spread, "spread", false, "spread each channel over all partitions")
	flags.DurationVar(&config.ReceiverDelay, "receiver-delay", 0, "how long the receiver takes to answer")
	flags.Float64Var(&config.FailShare, "fail-share", 0, "the share of events whose first attempt fails, and is retried within a second")
	flags.StringVar(&config.PayloadDir, "payloads", "", "take the bodies from the .json files under this directory, in place of --sizes")
	flags.BoolVar(&config.NoRelay, "no-relay", false, "leave out the relay")
	flags.BoolVar(&config.NoIdle, "no-idle", false, "leave out the trial of an idle node")
	flags.StringVar(&config.ProfileDir, "profile", "", "save each node's CPU and allocation profiles of the window in this directory")
	flags.StringVar(&config.ReceiverAddr, "receiver-addr", "", "the receiver's loopback address (default: a free port)")
	flags.StringVar(&config.Target.URL, "target", "", "measure the gateway that takes events at this loopback URL instead")
	flags.StringArrayVar(&config.Target.Headers, "target-header", nil, "a 'Name: value' header for the target; may be repeated")
	flags.StringVar(&config.Target.Template, "target-template", config.Target.Template, "the envelope that the target wants around a body")
	flags.BoolVar(&config.Target.Rewritten, "target-rewrites", false, "the target re-encodes JSON, so do not compare bodies")
	flags.IntSliceVar(&config.Target.PIDs, "target-pid", nil, "the target's processes, to read their CPU time and memory")
	return command
}

// findOwn makes a hook that notes how to start a subcommand of this binary.
func findOwn(subcommand string, command *[]string) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error {
		self, err := os.Executable()
		*command = []string{self, subcommand}
		return err
	}
}

func relayCommand() *cobra.Command {
	var config relay.Config
	command := &cobra.Command{
		Use: "relay", Short: "Serve the stateless relay; `bench run` starts it", Args: cobra.NoArgs, Hidden: true,
		RunE: func(command *cobra.Command, _ []string) error { return relay.Serve(command.Context(), config) },
	}
	flags := command.Flags()
	flags.StringVar(&config.ListenAddr, "listen", "", "loopback address to listen on")
	flags.StringVar(&config.ReceiverURL, "to", "", "loopback URL to forward to")
	flags.StringVar(&config.CAFile, "ca-file", "", "PEM certificate to trust for an HTTPS receiver")
	return command
}

func targetsCommand() *cobra.Command {
	config := targets.DefaultConfig()
	command := benchmark("targets", "Measure every target of speed and cost, in rounds that share their trials", &config, targets.Run)
	command.PreRunE = func(command *cobra.Command, args []string) error {
		err := findOwn("relay", &config.RelayCommand)(command, args)
		config.BridgeBinary = cmp.Or(config.BridgeBinary, filepath.Join(filepath.Dir(config.RelayCommand[0]), "bench-jetstream"))
		return err
	}
	flags := command.Flags()
	usual, extra := targets.RowNames()
	flags.StringSliceVar(&config.Only, "only", nil, "the rows to measure (default: "+strings.Join(usual, ", ")+"); the others are "+strings.Join(extra, ", "))
	flags.StringSliceVar(&config.Skip, "skip", nil, "rows to leave out")
	flags.IntVar(&config.Rounds, "rounds", config.Rounds, "rounds to run; 0 only reports on --record")
	flags.IntVar(&config.MinorRounds, "minor-rounds", config.MinorRounds, "how many of the rounds measure latency and the bridge with fsync")
	flags.DurationVar(&config.Warmup, "warmup", config.Warmup, "load before each measured window")
	flags.DurationVar(&config.Duration, "duration", config.Duration, "length of each measured window")
	flags.StringVar(&config.OldBinary, "old-binary", "", "the hookwheel to compare with "+oldBinaryDefault)
	flags.StringVar(&config.BridgeBinary, "bridge", "", "the JetStream bridge (default: bench-jetstream, beside this program)")
	flags.StringVar(&config.PayloadDir, "payloads", "", "a directory with providers' bodies as .json files, for the row real")
	flags.Int64Var(&config.AgedEvents, "aged-events", config.AgedEvents, "events to store first in the row aged")
	flags.IntVar(&config.SpreadPartitions, "spread-partitions", 0, "the cluster's partitions in the row spread (default: the node's own default)")
	flags.IntVar(&config.Endpoints, "endpoints", config.Endpoints, "endpoints in that row, of which a tenth are active")
	flags.IntVar(&config.MaxOwed, "max-owed", config.MaxOwed, "deliveries by which senders may run ahead where a backlog could grow; 0 for no limit")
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
