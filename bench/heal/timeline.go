package heal

import (
	"cmp"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/trial"
)

// failedLatency stands for the latency of a request that was never acknowledged.
const failedLatency = time.Minute

// Window is what the senders saw during a span of time.
type Window struct {
	Seconds           float64 `json:"seconds"`
	AcceptedPerSecond float64 `json:"accepted_per_second"`
	// The other fields cover the requests that were due within the span, whenever they ended.
	Latency      trial.Latency `json:"accept_latency"`
	Requests     int           `json:"requests"`
	Failed       int           `json:"failed"`
	FirstProblem string        `json:"first_problem,omitempty"`
}

// timeline keeps every answer of a load. It is safe for concurrent use.
type timeline struct {
	mutex sync.Mutex
	// Pages are never copied as the timeline grows, which would stall the senders.
	pages [][]trial.Answer
}

func (t *timeline) add(answer trial.Answer) {
	const pageAnswers = 1 << 14
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.pages) == 0 || len(t.pages[len(t.pages)-1]) == pageAnswers {
		t.pages = append(t.pages, make([]trial.Answer, 0, pageAnswers))
	}
	last := &t.pages[len(t.pages)-1]
	*last = append(*last, answer)
}

// each visits the answers so far, without blocking those that are added meanwhile.
func (t *timeline) each(visit func(trial.Answer)) {
	t.mutex.Lock()
	pages := append([][]trial.Answer(nil), t.pages...)
	t.mutex.Unlock()
	for _, page := range pages {
		for _, answer := range page {
			visit(answer)
		}
	}
}

func (t *timeline) window(start, end time.Duration) Window {
	w := Window{Seconds: (end - start).Seconds()}
	var accepted float64
	var latencies []time.Duration
	t.each(func(a trial.Answer) {
		if a.Problem == "" && a.End >= start && a.End < end {
			accepted++
		}
		switch {
		case a.Due < start || a.Due >= end:
		case a.Problem == "":
			latencies = append(latencies, a.End-a.Due)
		default:
			latencies = append(latencies, failedLatency)
			w.Failed, w.FirstProblem = w.Failed+1, cmp.Or(w.FirstProblem, a.Problem)
		}
	})
	w.AcceptedPerSecond, w.Latency, w.Requests = accepted/w.Seconds, trial.LatencyOf(latencies), len(latencies)
	return w
}

// firstAccepted is when a partition first acknowledged a request that was due after since.
func (t *timeline) firstAccepted(partition int, since time.Duration) (at time.Duration, found bool) {
	t.each(func(a trial.Answer) {
		if a.Problem == "" && a.Due >= since && int(channelPartitions[a.Channel]) == partition && (!found || a.End < at) {
			at, found = a.End, true
		}
	})
	return at, found
}
