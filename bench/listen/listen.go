// Package listen measures `hookwheel listen`: how soon an event reaches the local
// app, and how fast a backlog drains. It is not for use outside Hookwheel.
package listen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/session"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	name = "local"
	// gap lets everything fall idle between the events whose latency is measured.
	gap = 20 * time.Millisecond
	// silenceLimit is how long nothing may arrive.
	silenceLimit = time.Minute

	targetLatencyMS = 20
	targetPerSecond = 2000
	targetMebibytes = 200
)

// Config sizes a run.
type Config struct{ Samples, Backlog, Size int }

// DefaultConfig is the run that the targets are set for.
func DefaultConfig() Config { return Config{Samples: 200, Backlog: 100_000, Size: 1 << 10} }

// Report is what a run found.
type Report struct {
	Checks summary.Checks `json:"checks"`
}

// WriteText writes the report for people.
func (r *Report) WriteText(w io.Writer) { r.Checks.WriteText(w) }

type run struct {
	Config
	session *session.Session
	node    *gateway.Node
	sender  sender
	app     *app
	checks  summary.Checks
}

// Run measures one node and one listener.
func Run(ctx context.Context, s *session.Session, config Config) (*Report, error) {
	const smallest, largest = 256, 16 << 10
	if config.Samples < 1 || config.Backlog < 1 || config.Size < smallest || config.Size > largest {
		return nil, fmt.Errorf("--samples and --backlog must be at least 1, and --size from %d to %d", smallest, largest)
	}
	layout, err := s.Gateway(ctx, "listen", 1)
	if err != nil {
		return nil, err
	}
	cluster, err := gateway.Start(ctx, layout)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	bodies := payload.NewSet(s.Seed, config.Size, 0)
	r := &run{Config: config, session: s, node: cluster.Nodes[0], app: startApp(bodies, 1+config.Samples+config.Backlog)}
	r.sender = sender{url: r.node.DataURL() + "/v1/events", key: cluster.AdminKey, bodies: bodies}
	defer r.app.Close()
	for _, step := range []func(context.Context) error{r.configure, r.measureLatency, r.measureDrain} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	r.checks.Add("Repeated or damaged arrivals", float64(r.app.faults.Load()), summary.AtMost(0))
	return &Report{r.checks}, r.checks.Missed()
}

func (r *run) configure(ctx context.Context) error {
	if _, err := r.node.Client.CreateChannel(ctx, &hookwheelv1.Channel{Name: new(name)}); err != nil {
		return err
	}
	_, err := r.node.Client.CreateEndpoint(ctx, &hookwheelv1.Endpoint{
		Name: new(name), Channels: []string{name}, Destination: &hookwheelv1.Endpoint_Cli{Cli: new(hookwheelv1.Cli)},
	})
	return err
}

func (r *run) startListener(ctx context.Context) (*gateway.Process, error) {
	command := r.node.Command(ctx, "listen", "--endpoint", name, "--forward", r.app.URL, "--journal", filepath.Join(r.session.Dir, "journal"))
	return gateway.StartProcess(command, filepath.Join(r.session.Dir, "listener.log"))
}

func (r *run) measureLatency(ctx context.Context) error {
	r.session.Logf("sending %d events, one at a time", r.Samples)
	listener, err := r.startListener(ctx)
	if err != nil {
		return err
	}
	defer listener.Kill()
	var latencies []float64
	for number := range 1 + r.Samples {
		sent := time.Now()
		if err := r.sender.publish(ctx, number, 1); err != nil {
			return err
		}
		arrived, err := r.app.await(ctx, listener, 1)
		if err := errors.Join(err, gateway.Sleep(ctx, gap)); err != nil {
			return err
		}
		latencies = append(latencies, arrived.Sub(sent).Seconds()*1000)
	}
	latencies = latencies[1:] // The first waited for the listener to start.
	slices.Sort(latencies)
	r.checks.Add("From sending to the app, median (ms)", latencies[len(latencies)/2], summary.AtMost(targetLatencyMS))
	r.checks.Add("From sending to the app, p99 (ms)", latencies[len(latencies)*99/100], summary.Target{})
	return listener.Terminate(ctx)
}

func (r *run) measureDrain(ctx context.Context) error {
	const batch = 1000
	r.session.Logf("queueing %d events, and draining them", r.Backlog)
	for sent := 0; sent < r.Backlog; sent += batch {
		if err := r.sender.publish(ctx, 1+r.Samples+sent, min(batch, r.Backlog-sent)); err != nil {
			return err
		}
	}
	before, err := r.node.Process().Usage()
	if err != nil {
		return err
	}
	listener, err := r.startListener(ctx)
	if err != nil {
		return err
	}
	defer listener.Kill()
	if _, err := r.app.await(ctx, listener, r.Backlog); err != nil {
		return err
	}
	if err := r.awaitRecorded(ctx); err != nil {
		return err
	}
	took := time.Since(listener.Started())
	usage, err := listener.Usage()
	r.checks.Add("Backlog drained, per second", float64(r.Backlog)/took.Seconds(), summary.AtLeast(targetPerSecond))
	r.checks.Add("The listener's peak memory (MiB)", float64(usage.PeakRSSBytes)/summary.Mebibyte, summary.AtMost(targetMebibytes))
	r.checks.Add("The listener's CPU time per delivery (µs)", float64(usage.CPU.Microseconds())/float64(r.Backlog), summary.Target{})
	after, nodeErr := r.node.Process().Usage()
	r.checks.Add("The node's CPU time per delivery (µs)", float64((after.CPU-before.CPU).Microseconds())/float64(r.Backlog), summary.Target{})
	return errors.Join(err, nodeErr)
}

func (r *run) awaitRecorded(ctx context.Context) error {
	return gateway.Within(ctx, silenceLimit, gap, func(ctx context.Context) error {
		response, err := r.node.Client.Endpoints.GetEndpointStats(ctx, &hookwheelv1.GetEndpointStatsRequest{Id: name})
		if pending := response.GetStats().GetPending(); pending > 0 {
			return fmt.Errorf("%d deliveries have arrived but are still pending", pending)
		}
		return err
	})
}
