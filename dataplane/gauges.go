package dataplane

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookwheel/hookwheel/dataplane/internal/history"
	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
)

// restPerRead is how many times as long as a reading took it is reused. Anyone
// may scrape, and so this bounds the share of a core that scrapes can take.
const restPerRead = 20

// gauges reads a plane's state when it is scraped. Only a partition's leader
// reports its backlog, so the nodes' figures add up.
type gauges struct {
	plane *Plane

	pending, oldest, unresolved, unhealthy, handoffs *prometheus.Desc
	slotsUsed, slotsLimit                            *prometheus.Desc

	mu        sync.Mutex
	backlogs  []prometheus.Metric
	readAfter time.Time
}

func newGauges(p *Plane) *gauges {
	byPartition := []string{"partition"}
	return &gauges{
		plane:      p,
		pending:    prometheus.NewDesc("hookwheel_pending_deliveries", "Deliveries that have yet to end.", byPartition, nil),
		oldest:     prometheus.NewDesc("hookwheel_oldest_pending_age_seconds", "The age of the oldest pending delivery, or 0.", byPartition, nil),
		unresolved: prometheus.NewDesc("hookwheel_unresolved_dead_letters", "Dead deliveries that no replay or failover has followed.", byPartition, nil),
		unhealthy:  prometheus.NewDesc("hookwheel_unhealthy_endpoints", "Endpoints that are degraded or down, and not disabled.", []string{"partition", "health"}, nil),
		handoffs:   prometheus.NewDesc("hookwheel_pending_handoffs", "Hand-offs that their target partition has yet to confirm.", byPartition, nil),
		slotsUsed:  prometheus.NewDesc("hookwheel_attempt_slots_used", "How much of the node's in-flight budget is taken.", nil, nil),
		slotsLimit: prometheus.NewDesc("hookwheel_attempt_slots_limit", "The node's in-flight budget.", nil, nil),
	}
}

// Describe implements prometheus.Collector.
func (g *gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{g.pending, g.oldest, g.unresolved, g.unhealthy, g.handoffs, g.slotsUsed, g.slotsLimit} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (g *gauges) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(g.slotsUsed, prometheus.GaugeValue, float64(g.plane.dispatcher.SlotsUsed()))
	out <- prometheus.MustNewConstMetric(g.slotsLimit, prometheus.GaugeValue, float64(g.plane.dispatcher.Slots))
	for _, metric := range g.recentBacklogs() {
		out <- metric
	}
}

func (g *gauges) recentBacklogs() []prometheus.Metric {
	g.mu.Lock()
	defer g.mu.Unlock()
	if began := time.Now(); !began.Before(g.readAfter) {
		g.backlogs = nil
		for number := range g.plane.table.Partitions() {
			g.backlogs = append(g.backlogs, g.readBacklog(number)...)
		}
		g.readAfter = time.Now().Add(restPerRead * time.Since(began))
	}
	return g.backlogs
}

func (g *gauges) readBacklog(number int) []prometheus.Metric {
	group := g.plane.host.Group(GroupOf(number))
	if group == nil || !group.Leading() {
		return nil
	}
	var backlog history.Backlog
	err := g.plane.answers.Read(partition.Replica{Number: uint16(number), Group: group}, func(v history.View) (err error) {
		backlog, err = v.Backlog()
		return err
	})
	if err != nil {
		return []prometheus.Metric{prometheus.NewInvalidMetric(g.pending, err)}
	}
	label := strconv.Itoa(number)
	return []prometheus.Metric{
		prometheus.MustNewConstMetric(g.pending, prometheus.GaugeValue, float64(backlog.Pending), label),
		prometheus.MustNewConstMetric(g.oldest, prometheus.GaugeValue, backlog.OldestPending.Seconds(), label),
		prometheus.MustNewConstMetric(g.unresolved, prometheus.GaugeValue, float64(backlog.Unresolved), label),
		prometheus.MustNewConstMetric(g.unhealthy, prometheus.GaugeValue, float64(backlog.Degraded), label, "degraded"),
		prometheus.MustNewConstMetric(g.unhealthy, prometheus.GaugeValue, float64(backlog.Down), label, "down"),
		prometheus.MustNewConstMetric(g.handoffs, prometheus.GaugeValue, float64(backlog.Handoffs), label),
	}
}
