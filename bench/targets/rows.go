package targets

import (
	"slices"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/load"
)

// row is what --only selects: the comparisons that belong to one target.
type row struct {
	name string
	// extra rows run only when they are selected.
	extra       bool
	comparisons []comparison
}

// comparison is a figure of one scenario, over the same figure of its baseline in the same round.
type comparison struct {
	title    string
	scenario string
	// With no baseline, the figure stands by itself.
	baseline string
	// figure is the delivered rate if it is nil. Only those comparisons are plotted.
	figure func(load.Outcome) float64
	// subtracts takes the difference and not the ratio.
	subtracts bool
	target    summary.Target
}

func rate(title, scenario, baseline string, target summary.Target) comparison {
	return comparison{title: title, scenario: scenario, baseline: baseline, target: target}
}

func other(title, scenario, baseline string, figure func(load.Outcome) float64, target summary.Target) comparison {
	return comparison{title: title, scenario: scenario, baseline: baseline, figure: figure, target: target}
}

func rows() []row {
	var none summary.Target
	least, most := summary.AtLeast, summary.AtMost
	// A scenario's name has the suffix of its size.
	oneNode := func(size, suffix string) []comparison {
		return []comparison{
			rate("One node, "+size+", over the old binary", "node"+suffix, "old"+suffix, least(1.2)),
			rate("One node, "+size+", over the bridge", "node"+suffix, "bridge"+suffix, least(1)),
			rate("One node, "+size+", over the relay", "node"+suffix, "relay"+suffix, none),
			rate("The bridge, "+size+", over the relay", "bridge"+suffix, "relay"+suffix, none),
		}
	}
	disk := func(size, suffix string, mostWritten float64) []comparison {
		return []comparison{
			other("Bytes written for an event, "+size, "node"+suffix, "", written, most(mostWritten)),
			other("The same at the device, "+size, "node"+suffix, "", atDevice, none),
			other("Bytes stored for an event, "+size+", over the old binary", "node"+suffix, "old"+suffix, stored, most(1.2)),
		}
	}
	return []row{
		{name: "node", comparisons: oneNode("1 KiB", "")},
		{name: "node-8k", comparisons: oneNode("8 KiB", "-8k")},
		{name: "fsync", comparisons: []comparison{
			other("One node, 1 KiB, over the bridge with fsync", "node", "bridge-fsync", delivered, least(1)),
			other("One node, 8 KiB, over the bridge with fsync", "node-8k", "bridge-fsync-8k", delivered, least(1)),
		}},
		{name: "batches", comparisons: []comparison{rate("Batches in and out, over the relay", "batches", "relay", least(2))}},
		{name: "replicas", comparisons: []comparison{rate("Three replicas, over the relay", "replicas", "relay", least(0.4))}},
		{name: "disk", comparisons: slices.Concat(disk("1 KiB", "", 3000), disk("8 KiB", "-8k", 10_000))},
		{name: realRow, comparisons: []comparison{
			rate("As users run it, over the old binary", "real", "real-old", least(1.2)),
			rate("As users run it, over one node at 1 KiB", "real", "node", none),
			rate("As users run it, over one node at 8 KiB", "real", "node-8k", none),
		}},
		{name: "spread", comparisons: []comparison{
			other("Spread: the busiest node's CPU over the idlest's", "spread", "", imbalance, most(1.2)),
			other("Spread: CPU for an event, over separate channels", "spread", "separate", cpu, most(1.1)),
		}},
		{name: "aged", comparisons: []comparison{rate("With many stored events, over an empty node", agedScenario, emptyScenario, least(0.9))}},
		{name: "memory", comparisons: []comparison{
			other("Peak RSS, 1 KiB, over the old binary", "node", "old", peakMebibytes, most(1)),
			other("Peak RSS, 8 KiB, over the old binary", "node-8k", "old-8k", peakMebibytes, most(1)),
		}},
		{name: "latency", comparisons: []comparison{other("Median latency, over the old binary", "latency", "latency-old", median, most(1))}},
		{name: "keyed", comparisons: []comparison{
			{title: "Batches: the CPU that a key adds, µs", scenario: "batches-keyed", baseline: "batches", figure: cpu, subtracts: true},
			other("Batches: CPU for a keyed event, over an unkeyed one", "batches-keyed", "batches", cpu, none),
		}},
		{name: "batch-publish", extra: true, comparisons: []comparison{rate("Batch publish, over the relay", "batch-publish", "relay", least(1))}},
		{name: "fan-out", extra: true, comparisons: []comparison{rate("Fan-out to 10, over the relay", "fan-out", "relay", least(1))}},
		{name: "leader", extra: true, comparisons: []comparison{rate("Three replicas, load on the leader, over the relay", "leader", "relay", none)}},
		{name: "https", extra: true, comparisons: []comparison{rate("HTTPS receiver, over one node", "https", "node", least(0.8))}},
		{name: "endpoints", extra: true, comparisons: []comparison{
			rate("Many endpoints, over one node", "endpoints", "node", least(0.7)),
			other("Many endpoints: peak RSS, MiB", "endpoints", "", peakMebibytes, most(1024)),
		}},
		{name: "latency-relay", extra: true, comparisons: []comparison{other("Median latency, over the relay", "latency", "latency-relay", median, most(4))}},
		{name: "nginx", extra: true, comparisons: []comparison{rate("nginx, 1 KiB, over the relay", "nginx", "relay", none)}},
	}
}

// realRow needs Config.PayloadDir.
const realRow = "real"

func delivered(o load.Outcome) float64     { return o.DeliveredPerSecond }
func median(o load.Outcome) float64        { return o.EndToEndLatency.P50 }
func cpu(o load.Outcome) float64           { return o.CPUMicroseconds }
func written(o load.Outcome) float64       { return o.WrittenBytes }
func atDevice(o load.Outcome) float64      { return o.DeviceBytes }
func stored(o load.Outcome) float64        { return o.StoredBytes }
func peakMebibytes(o load.Outcome) float64 { return float64(o.PeakRSSBytes) / summary.Mebibyte }

func imbalance(o load.Outcome) float64 {
	if len(o.CPUByProcess) == 0 {
		return 0
	}
	return summary.Ratio(slices.Max(o.CPUByProcess), slices.Min(o.CPUByProcess))
}

// over makes the comparison in each round that has its figures. A figure of 0 was not measured.
func (c comparison) over(trials []Trial) (spread summary.Spread, measured bool) {
	figure := c.figure
	if figure == nil {
		figure = delivered
	}
	var values []float64
	for _, trial := range of(trials, c.scenario) {
		value := figure(trial.Outcome)
		if value > 0 && c.baseline == "" {
			values = append(values, value)
		}
		for _, baseline := range of(trials, c.baseline) {
			switch base := figure(baseline.Outcome); {
			case baseline.Round != trial.Round || value == 0 || base == 0:
			case c.subtracts:
				values = append(values, value-base)
			default:
				values = append(values, value/base)
			}
		}
	}
	return summary.Of(values, func(value float64) float64 { return value }), len(values) > 0
}

func of(trials []Trial, scenario string) []Trial {
	return slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool { return t.Scenario != scenario })
}

func allComparisons() (all []comparison) {
	for _, row := range rows() {
		all = append(all, row.comparisons...)
	}
	return all
}
