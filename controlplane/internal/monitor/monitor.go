// Package monitor serves a node's Prometheus metrics. It adds those of Raft,
// the disk and the process to the data plane's.
package monitor

import (
	"log/slog"
	"net/http"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane"
	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

// scrapesAtOnce bounds the memory that callers with no key can make a node use.
const scrapesAtOnce = 16

// Config describes the node.
type Config struct {
	// Registry already has the data plane's metrics.
	Registry *prometheus.Registry
	Host     *raftlog.Host
	Table    *routing.Table
	DataDir  string
	Version  string
	// Ready says why the node cannot serve, or returns nil.
	Ready func() error
	Clock *clock.Guard
	// ClockFault says how the node's clock disagrees with the cluster's, or returns "".
	ClockFault func() string
	Logger     *slog.Logger
}

// Handler returns what /metrics serves. A part that cannot be read is logged and left out.
func Handler(config Config) http.Handler {
	config.Registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector{config})
	return promhttp.HandlerFor(config.Registry, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: scrapesAtOnce,
		// The text is small, and a compressor would add a megabyte to an idle node.
		DisableCompression: true,
	})
}

// collector reads the node's state at each scrape. Its metrics depend on the replicas that the node has.
type collector struct{ Config }

// Describe sends nothing, which tells the registry that the set of metrics may change.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
	}
	build := prometheus.NewDesc("hookwheel_build_info", "Always 1; the label has the version.", nil, prometheus.Labels{"version": c.Version})
	out <- prometheus.MustNewConstMetric(build, prometheus.GaugeValue, 1)
	gauge("hookwheel_ready", "Whether /readyz passes on every port that the node has.", oneIf(c.Ready() == nil))
	gauge("hookwheel_clock_wrong", "Whether the node's clock is over 30 s from the majority's.", oneIf(c.ClockFault() != ""))
	gauge("hookwheel_clock_unconfirmed_seconds", "How far the clock has jumped ahead, or if negative back, without being confirmed yet.", c.Clock.Unconfirmed().Seconds())
	gauge("hookwheel_disk_low", "Whether events are refused because the disk is nearly full or failing.", oneIf(c.Host.DiskLow()))
	if usage, err := vfs.Default.GetDiskUsage(c.DataDir); err != nil {
		c.Logger.Warn("cannot read the size of the data directory's file system", "error", err)
	} else {
		gauge("hookwheel_disk_size_bytes", "The size of the data directory's file system.", float64(usage.TotalBytes))
		gauge("hookwheel_disk_available_bytes", "The space that is left on it.", float64(usage.AvailBytes))
	}
	c.collectGroup(out, catalog.Group, "catalog")
	for number := range c.Table.Partitions() {
		c.collectGroup(out, dataplane.GroupOf(number), "partition-"+strconv.Itoa(number))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
