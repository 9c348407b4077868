// Package telemetry reports the data plane's work, as Prometheus metrics and as OpenTelemetry spans.
package telemetry

import (
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hookwheel/hookwheel/dataplane/internal/partition"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// Route is a kind of request to the data plane.
type Route uint8

// The routes. Other is any request that submits nothing.
const (
	Other Route = iota
	Inbound
	Publish
	Batch
	Job
	routes
)

func (r Route) String() string {
	return [routes]string{"other", "inbound", "publish", "batch", "job"}[r]
}

// result is a kind of answer.
type result uint8

const (
	ok result = iota
	invalid
	unauthorized
	notFound
	tooLarge
	limited
	unavailable
	internalError
	results
)

func (r result) String() string {
	return [results]string{"ok", "invalid", "unauthorized", "not_found", "too_large", "limited", "unavailable", "error"}[r]
}

func resultOf(status int) result {
	switch {
	case status < http.StatusBadRequest:
		return ok
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return unauthorized
	case status == http.StatusNotFound:
		return notFound
	case status == http.StatusRequestEntityTooLarge, status == http.StatusRequestHeaderFieldsTooLarge:
		return tooLarge
	case status == http.StatusTooManyRequests:
		return limited
	case status == http.StatusServiceUnavailable:
		return unavailable
	case status < http.StatusInternalServerError:
		return invalid
	}
	return internalError
}

// Meter holds one node's counters. Every series is made at the start, so that counting
// looks up no label and allocates nothing, and so that a rate sees the first failure too.
// No label holds a tenant's name or id.
type Meter struct {
	requests         [routes][results]prometheus.Counter
	requestDurations [routes]prometheus.Observer

	events, jobs, duplicates prometheus.Counter
	attempts                 []prometheus.Counter // By error class.
	ended                    []prometheus.Counter // By status; nil for those that are no end.
	attemptDuration          prometheus.Histogram
	firstAttemptDelay        prometheus.Histogram
}

// NewMeter returns a meter whose series are in registry, which may be nil.
func NewMeter(registry prometheus.Registerer) *Meter {
	m, factory := new(Meter), promauto.With(registry)
	m.makeRequests(factory)
	m.makeWork(factory)
	return m
}

func (m *Meter) makeRequests(factory promauto.Factory) {
	requests := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "hookwheel_ingest_requests_total", Help: "Requests that the data plane answered, other than health checks.",
	}, []string{"route", "result"})
	durations := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "hookwheel_ingest_request_duration_seconds", Help: "How long successful requests took, including their commit.",
		Buckets: []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5},
	}, []string{"route"})
	for route := range routes {
		m.requestDurations[route] = durations.WithLabelValues(route.String())
		for result := range results {
			m.requests[route][result] = requests.WithLabelValues(route.String(), result.String())
		}
	}
}

func (m *Meter) makeWork(factory promauto.Factory) {
	accepted := factory.NewCounterVec(prometheus.CounterOpts{Name: "hookwheel_accepted_total", Help: "Events and jobs that were stored."}, []string{"kind"})
	m.events, m.jobs = accepted.WithLabelValues("event"), accepted.WithLabelValues("job")
	m.duplicates = factory.NewCounter(prometheus.CounterOpts{Name: "hookwheel_duplicates_total", Help: "Submissions whose idempotency key was taken."})

	attempts := factory.NewCounterVec(prometheus.CounterOpts{Name: "hookwheel_attempts_total", Help: "Recorded attempts, by success or kind of failure."}, []string{"result"})
	for class := range hookwheelv1.ErrorClass(len(hookwheelv1.ErrorClass_name)) {
		m.attempts = append(m.attempts, attempts.WithLabelValues(attemptResult(class)))
	}
	ended := factory.NewCounterVec(prometheus.CounterOpts{Name: "hookwheel_deliveries_total", Help: "Deliveries that ended."}, []string{"status"})
	m.ended = make([]prometheus.Counter, len(partition.Work{}.Ended))
	for status := hookwheelv1.DeliveryStatus_DELIVERY_STATUS_SUCCEEDED; int(status) < len(m.ended); status++ {
		m.ended[status] = ended.WithLabelValues(strings.ToLower(strings.TrimPrefix(status.String(), "DELIVERY_STATUS_")))
	}
	m.attemptDuration = factory.NewHistogram(prometheus.HistogramOpts{
		Name: "hookwheel_attempt_duration_seconds", Help: "How long attempts took.",
		Buckets: []float64{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30},
	})
	m.firstAttemptDelay = factory.NewHistogram(prometheus.HistogramOpts{
		Name: "hookwheel_first_attempt_delay_seconds", Help: "How long after they were due first attempts started.",
		Buckets: []float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120, 600, 3600},
	})
}

// attemptResult names an attempt's success or kind of failure.
func attemptResult(class hookwheelv1.ErrorClass) string {
	if class == hookwheelv1.ErrorClass_ERROR_CLASS_UNSPECIFIED {
		return "success"
	}
	return strings.ToLower(strings.TrimPrefix(class.String(), "ERROR_CLASS_"))
}

// Answered counts a request to the data plane.
func (m *Meter) Answered(route Route, status int, began time.Time) {
	result := resultOf(status)
	m.requests[route][result].Inc()
	if result == ok {
		m.requestDurations[route].Observe(time.Since(began).Seconds())
	}
}

// Committed counts a commit's work. Only a partition's leader calls it, so the nodes' counts add up.
func (m *Meter) Committed(work *partition.Work) {
	add(m.events, work.Events)
	add(m.jobs, work.Jobs)
	add(m.duplicates, work.Duplicates)
	for status, count := range work.Ended {
		add(m.ended[status], count)
	}
	for _, attempt := range work.Attempts {
		if int(attempt.ErrorClass) < len(m.attempts) { // A newer node may know more classes.
			m.attempts[attempt.ErrorClass].Inc()
		}
		m.attemptDuration.Observe((time.Duration(attempt.DurationUs) * time.Microsecond).Seconds())
		if attempt.Number == 1 {
			m.firstAttemptDelay.Observe(attempt.Delay.Seconds())
		}
	}
}

func add(counter prometheus.Counter, count int) {
	if count > 0 {
		counter.Add(float64(count))
	}
}
