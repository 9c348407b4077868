// Package monitor serves a node's Prometheus metrics. It adds those of Raft,
// the disk and the process to the data plane's.
package monitor

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/dataplane/routing"
	"github.com/hookwheel/hookwheel/raftlog"
)

// scrapesAtOnce bounds what callers with no key can make a node hold.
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
		newGroups(config.Host, config.Table),
		newDisk(config.Host, config.DataDir))
	factory := promauto.With(config.Registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "hookwheel_build_info", Help: "Always 1; the label has the version.", ConstLabels: prometheus.Labels{"version": config.Version},
	}).Set(1)
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "hookwheel_ready", Help: "Whether /readyz passes on every port that the node has."}, func() float64 {
		return oneIf(config.Ready() == nil)
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "hookwheel_clock_wrong", Help: "Whether the node's clock is over 30 s from the majority's."}, func() float64 {
		return oneIf(config.ClockFault() != "")
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "hookwheel_clock_unconfirmed_seconds", Help: "How far the clock has jumped ahead, or if negative back, without being confirmed yet."}, func() float64 {
		return config.Clock.Unconfirmed().Seconds()
	})
	return promhttp.HandlerFor(config.Registry, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: scrapesAtOnce,
		// The text is small, and a compressor would add a megabyte to an idle node.
		DisableCompression: true,
	})
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func counter(desc *prometheus.Desc, value uint64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}
