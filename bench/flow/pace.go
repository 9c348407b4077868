package flow

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const rateLimit = 100.0

// pace describes a series of arrivals. Its gaps are in milliseconds.
type pace struct {
	perSecond                    float64
	shortGap, medianGap, longGap float64
}

func paceOf(arrivals []time.Duration) pace {
	if len(arrivals) < 2 {
		return pace{}
	}
	slices.Sort(arrivals)
	gaps := make([]float64, len(arrivals)-1)
	for i := range gaps {
		gaps[i] = float64(arrivals[i+1]-arrivals[i]) / float64(time.Millisecond)
	}
	slices.Sort(gaps)
	return pace{
		perSecond: float64(len(gaps)) / (arrivals[len(gaps)] - arrivals[0]).Seconds(),
		shortGap:  gaps[len(gaps)*5/100], medianGap: gaps[len(gaps)/2], longGap: gaps[len(gaps)*95/100],
	}
}

// rateLimit offers an endpoint more than its limit, and times what arrives.
func (r runner) rateLimit(ctx context.Context) (summary.Checks, error) {
	paces := make([]pace, r.Rounds)
	for i := range paces {
		var mutex sync.Mutex
		var arrivals []time.Duration
		record := func(at time.Duration) {
			mutex.Lock()
			defer mutex.Unlock()
			arrivals = append(arrivals, at)
		}
		_, err := r.measure(ctx, i, plan{
			label: "rate limit", shape: trial.Config{Rate: 1.2 * rateLimit, OnArrival: record},
			adjust: func(endpoint *hookwheelv1.Endpoint) { endpoint.RateLimitPerSecond = new(rateLimit) },
		})
		if err != nil {
			return nil, err
		}
		mutex.Lock()
		paces[i] = paceOf(arrivals)
		mutex.Unlock()
	}
	return paceFigures(paces), nil
}

func paceFigures(paces []pace) summary.Checks {
	const evenGap = 1000 / rateLimit
	figure := func(name string, target summary.Target, of func(pace) float64) summary.Check {
		return target.Judge("limit of 100 a second: "+name, summary.Of(paces, of))
	}
	return summary.Checks{
		figure("delivered a second", summary.Between(95, rateLimit), func(p pace) float64 { return p.perSecond }),
		figure("gap p5, ms", summary.AtLeast(evenGap/2), func(p pace) float64 { return p.shortGap }),
		figure("gap p50, ms", summary.Target{}, func(p pace) float64 { return p.medianGap }),
		figure("gap p95, ms", summary.AtMost(evenGap*3/2), func(p pace) float64 { return p.longGap }),
	}
}

// slowReceiver offers an untuned endpoint more than a 200 ms receiver can take
// at the highest concurrency.
func (r runner) slowReceiver(ctx context.Context) (summary.Checks, error) {
	results := make([]trial.Result, r.Rounds)
	for i := range results {
		var err error
		results[i], err = r.measure(ctx, i, plan{label: "slow receiver", shape: trial.Config{Rate: 3000, ReceiverDelay: 200 * time.Millisecond}})
		if err != nil {
			return nil, err
		}
	}
	delivered := summary.Of(results, func(r trial.Result) float64 { return r.DeliveredPerSecond })
	return summary.Checks{summary.AtLeast(2000).Judge("receiver that takes 200 ms: delivered a second", delivered)}, nil
}
