package controlplane

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookwheel/hookwheel/controlplane/internal/api"
	"github.com/hookwheel/hookwheel/controlplane/internal/monitor"
)

// openMetrics completes the data plane's registry, and prepares the metrics port if there is one.
func (n *Node) openMetrics(registry *prometheus.Registry) {
	n.metrics = monitor.Handler(monitor.Config{
		Registry: registry, Host: n.host, Table: n.table, DataDir: n.config.DataDir, Version: n.config.Version,
		Ready: n.ready, Clock: n.clock, ClockFault: n.cluster.ClockFault, Logger: n.config.Logger,
	})
	if n.ports.metrics != nil {
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", n.metrics)
		api.MountProfiles(mux, n.table, n.clock)
		n.metricsServer = api.NewHTTPServer(mux, n.config.Logger)
	}
}

// MetricsAddr returns the metrics port's address, or "" if there is none.
func (n *Node) MetricsAddr() string { return addrOf(n.ports.metrics) }
