package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
)

// SlotGauges returns the gauges of a node's budget of attempts in flight.
func SlotGauges(used func() int, limit int) []prometheus.Collector {
	gauge := func(name, help string, value func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	return []prometheus.Collector{
		gauge("hookwheel_attempt_slots_used", "How much of the node's in-flight budget is taken.", used),
		gauge("hookwheel_attempt_slots_limit", "The node's in-flight budget.", func() int { return limit }),
	}
}
