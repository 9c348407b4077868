package telemetry

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hookwheel/hookwheel/dataplane/clock"
	"github.com/hookwheel/hookwheel/sched"
)

const (
	sampleInterval = time.Second
	// shortAfter is in how many samples in a row someone must wait for a share to count as short.
	shortAfter = 3
	// shortFor is how long a shortage is still reported, and the least time between two warnings of it.
	shortFor = time.Minute
)

var (
	shareLabel    = []string{"share"}
	shareCapacity = prometheus.NewDesc("hookwheel_share_capacity", "How much the node has of something that owners share.", shareLabel, nil)
	shareUsed     = prometheus.NewDesc("hookwheel_share_used", "How much of it is in use.", shareLabel, nil)
	shareWaiting  = prometheus.NewDesc("hookwheel_share_waiting", "How many wait for their turn at it.", shareLabel, nil)
	shareRefusals = prometheus.NewDesc("hookwheel_share_refusals_total", "How often an owner went without it, or had to give way.", shareLabel, nil)
)

// Shortage says that owners have lately waited for something, or gone without it.
type Shortage struct {
	Share string
	// Last is when it was last short. Status is from then.
	Last time.Time
	sched.Status
}

// Shares reports on the things that a node's owners share. The metrics name no owner, since anyone
// may read them. The log and Shortages do.
type Shares struct {
	mu  sync.Mutex
	all []*share
}

type share struct {
	name   string
	status func() sched.Status

	waitingSamples int
	refused        uint64
	shortage       Shortage
	lastWarning    time.Time
}

// Add includes one more thing.
func (s *Shares) Add(name string, status func() sched.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, &share{name: name, status: status})
}

// Describe implements prometheus.Collector.
func (s *Shares) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{shareCapacity, shareUsed, shareWaiting, shareRefusals} {
		descriptions <- description
	}
}

// Collect implements prometheus.Collector.
func (s *Shares) Collect(metrics chan<- prometheus.Metric) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range s.all {
		status := each.status()
		metrics <- prometheus.MustNewConstMetric(shareCapacity, prometheus.GaugeValue, float64(status.Capacity), each.name)
		metrics <- prometheus.MustNewConstMetric(shareUsed, prometheus.GaugeValue, float64(status.Used), each.name)
		metrics <- prometheus.MustNewConstMetric(shareWaiting, prometheus.GaugeValue, float64(status.Waiting), each.name)
		metrics <- prometheus.MustNewConstMetric(shareRefusals, prometheus.CounterValue, float64(status.Refused), each.name)
	}
}

// Watch looks for shortages until ctx ends, and logs them with the attributes that describe gives their loudest owner.
func (s *Shares) Watch(ctx context.Context, logger *slog.Logger, describe func(sched.Owner) []slog.Attr) {
	for clock.Sleep(ctx, sampleInterval) {
		for _, short := range s.sample(time.Now()) {
			attributes := []slog.Attr{slog.String("share", short.Share), slog.Int("waiting", short.Waiting)}
			logger.LogAttrs(ctx, slog.LevelWarn, "a share is short; the owner who takes the most is held back", append(attributes, describe(short.Loudest)...)...)
		}
	}
}

// sample returns the shortages that are worth a warning.
func (s *Shares) sample(now time.Time) (warnings []Shortage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range s.all {
		status := each.status()
		if each.waitingSamples++; status.Waiting == 0 {
			each.waitingSamples = 0
		}
		short := each.waitingSamples >= shortAfter || status.Refused > each.refused
		if each.refused = status.Refused; !short {
			continue
		}
		each.shortage = Shortage{each.name, now, status}
		if now.Sub(each.lastWarning) >= shortFor {
			each.lastWarning, warnings = now, append(warnings, each.shortage)
		}
	}
	return warnings
}

// Shortages returns what has been short within the last minute.
func (s *Shares) Shortages() (shortages []Shortage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range s.all {
		if time.Since(each.shortage.Last) < shortFor {
			shortages = append(shortages, each.shortage)
		}
	}
	return shortages
}

// SlotGauges returns the gauges of a node's budget of attempts in flight.
func SlotGauges(status func() sched.Status) []prometheus.Collector {
	gauge := func(name, help string, value func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	return []prometheus.Collector{
		gauge("hookwheel_attempt_slots_used", "How much of the node's in-flight budget is taken.", func() int { return status().Used }),
		gauge("hookwheel_attempt_slots_limit", "The node's in-flight budget.", func() int { return status().Capacity }),
	}
}
