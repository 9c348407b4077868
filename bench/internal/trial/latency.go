package trial

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Latency is a distribution's percentiles, in milliseconds.
type Latency struct {
	P50  float64 `json:"p50_ms"`
	P90  float64 `json:"p90_ms"`
	P99  float64 `json:"p99_ms"`
	P999 float64 `json:"p999_ms"`
	Max  float64 `json:"max_ms"`
}

const longestLatency = time.Hour

type histogram struct {
	mutex        sync.Mutex
	microseconds *hdrhistogram.Histogram
}

func newHistogram() *histogram {
	return &histogram{microseconds: hdrhistogram.New(1, longestLatency.Microseconds(), 3)}
}

func (h *histogram) record(latency time.Duration) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	_ = h.microseconds.RecordValue(min(max(latency, 0), longestLatency).Microseconds()) // Always in range.
}

func (h *histogram) latency() Latency {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	at := func(percentile float64) float64 { return float64(h.microseconds.ValueAtPercentile(percentile)) / 1000 }
	return Latency{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}
