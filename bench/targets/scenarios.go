package targets

import (
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/load"
)

// scenario is one trial of a round.
type scenario struct {
	name    string
	subject load.Subject
	// adjust changes the plain load: 1 KiB, one node, one endpoint, a closed loop.
	adjust func(*load.Config)

	// A scenario with no baseline is only there to be one.
	baseline string
	title    string
	target   summary.Target
	// byLatency compares the median times from sending to receipt, and not the delivered rates.
	byLatency bool
	// mostMebibytes, if positive, is a target for peak memory.
	mostMebibytes float64
}

// scenarios are in the order of a round, which keeps each near its baseline.
func (c Config) scenarios() []scenario {
	const (
		activeShare = 10
		// This one has no target, and CPU time settles sooner than a rate.
		leaderWindow = 15 * time.Second
	)
	plain := func(*load.Config) {}
	large := func(l *load.Config) { l.Sizes = []int{8 << 10} }
	slow := func(l *load.Config) { l.Rate = 100 }
	return []scenario{
		{name: "nginx", subject: load.Nginx, adjust: plain, baseline: "relay", title: "nginx, 1 KiB"},
		{
			name: "fan-out", baseline: "relay", title: "Fan-out to 10", target: summary.AtLeast(1),
			adjust: func(l *load.Config) { l.FanOut, l.Connections, l.MaxOwed = 10, 32, c.MaxOwed },
		},
		{
			name: "batch", baseline: "relay", title: "Batch publish", target: summary.AtLeast(1),
			adjust: func(l *load.Config) { l.Batch, l.Connections, l.MaxOwed = 100, 16, c.MaxOwed },
		},
		{
			name: "replicas", baseline: "relay", title: "Three replicas", target: summary.AtLeast(0.4),
			adjust: func(l *load.Config) { l.Nodes = 3 },
		},
		{name: "relay", subject: load.Relay, adjust: plain},
		{name: "node", adjust: plain, baseline: "relay", title: "One node, 1 KiB", target: summary.AtLeast(0.7)},
		{
			name: "https", baseline: "node", title: "HTTPS receiver", target: summary.AtLeast(0.8),
			adjust: func(l *load.Config) { l.HTTPS = true },
		},
		{
			name: "endpoints", baseline: "node", title: "Many endpoints", target: summary.AtLeast(0.7), mostMebibytes: 1024,
			adjust: func(l *load.Config) {
				l.Channels = c.Endpoints / activeShare
				l.IdleEndpoints = c.Endpoints - l.Channels
			},
		},
		{
			name: "leader", baseline: "relay", title: "Three replicas, load on the leader",
			adjust: func(l *load.Config) { l.Nodes, l.LeaderOnly, l.Duration = 3, true, min(l.Duration, leaderWindow) },
		},
		{name: "relay-8k", subject: load.Relay, adjust: large},
		{name: "node-8k", adjust: large, baseline: "relay-8k", title: "One node, 8 KiB", target: summary.AtLeast(0.6)},
		{name: "relay-latency", subject: load.Relay, adjust: slow},
		{name: "latency", adjust: slow, baseline: "relay-latency", title: "Send to receipt at 100 a second", target: summary.AtMost(4), byLatency: true},
	}
}

func (s scenario) figure(outcome load.Outcome) float64 {
	if s.byLatency {
		return outcome.EndToEndLatency.P50
	}
	return outcome.DeliveredPerSecond
}
