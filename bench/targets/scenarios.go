package targets

import (
	"cmp"
	"time"

	"github.com/hookwheel/hookwheel/bench/load"
)

// scenario is one trial of a round.
type scenario struct {
	name    string
	subject load.Subject
	// old runs the older binary.
	old bool
	// minor scenarios run only in the first Config.MinorRounds.
	minor bool
	// adjust, if set, changes the plain load: 1 KiB, one node, one endpoint, a closed loop.
	adjust func(*load.Config)
}

// These two take turns after the other scenarios' rounds, since filling the first takes minutes.
const agedScenario, emptyScenario = "aged", "empty"

// scenarios are in the order of a round, which keeps each near those that it is compared with.
func (c Config) scenarios() []scenario {
	const (
		activeShare       = 10
		defaultPartitions = 4
		// This one has no target, and CPU time settles sooner than a rate.
		leaderWindow = 15 * time.Second
	)
	large := func(l *load.Config) { l.Sizes = []int{8 << 10} }
	slow := func(l *load.Config) { l.Rate = 100 }
	// The bridge does not hold senders back, so without this it would spend its time on a growing backlog.
	bridged := func(l *load.Config) { l.MaxOwed = c.MaxOwed }
	largeBridged := func(l *load.Config) { large(l); bridged(l) }
	published := func(l *load.Config) { l.Batch, l.Connections, l.MaxOwed = 100, 16, c.MaxOwed }
	batches := func(l *load.Config) { published(l); l.DeliveryBatch = 100 }
	realistic := func(l *load.Config) {
		l.PayloadDir, l.Verified, l.InboundTLS, l.HTTPS, l.MaxOwed = c.PayloadDir, true, true, true, c.MaxOwed
		l.Channels, l.ReceiverDelay, l.FailShare = 1000, 50*time.Millisecond, 0.01
		// The warm-up covers the handshakes and the first retries.
		l.Warmup *= 2
	}
	cluster := func(l *load.Config) { l.Nodes, l.Partitions = 3, c.SpreadPartitions }
	return []scenario{
		{name: "nginx", subject: load.Nginx},
		{name: "leader", adjust: func(l *load.Config) { l.Nodes, l.LeaderOnly, l.Duration = 3, true, min(l.Duration, leaderWindow) }},
		{name: "fan-out", adjust: func(l *load.Config) { l.FanOut, l.Connections, l.MaxOwed = 10, 32, c.MaxOwed }},
		{name: "batch-publish", adjust: published},
		{name: "batches-keyed", adjust: func(l *load.Config) { batches(l); l.Keyed = true }},
		{name: "batches", adjust: batches},
		{name: "relay", subject: load.Relay},
		{name: "replicas", adjust: func(l *load.Config) { l.Nodes = 3 }},
		{name: "bridge", subject: load.Bridge, adjust: bridged},
		{name: "node"},
		{name: "old", old: true},
		{name: "bridge-fsync", subject: load.FsyncBridge, minor: true, adjust: bridged},
		{name: "https", adjust: func(l *load.Config) { l.HTTPS = true }},
		{name: "endpoints", adjust: func(l *load.Config) {
			l.Channels = c.Endpoints / activeShare
			l.IdleEndpoints = c.Endpoints - l.Channels
		}},
		{name: "real-old", old: true, adjust: realistic},
		{name: "real", adjust: realistic},
		{name: "bridge-8k", subject: load.Bridge, adjust: largeBridged},
		{name: "node-8k", adjust: large},
		{name: "old-8k", old: true, adjust: large},
		{name: "relay-8k", subject: load.Relay, adjust: large},
		{name: "bridge-fsync-8k", subject: load.FsyncBridge, minor: true, adjust: largeBridged},
		{name: "spread", adjust: func(l *load.Config) { cluster(l); l.Spread = true }},
		{name: "separate", adjust: func(l *load.Config) { cluster(l); l.Channels = cmp.Or(c.SpreadPartitions, defaultPartitions) }},
		{name: "latency-old", old: true, minor: true, adjust: slow},
		{name: "latency", minor: true, adjust: slow},
		{name: "latency-relay", subject: load.Relay, minor: true, adjust: slow},
		{name: agedScenario},
		{name: emptyScenario},
	}
}
