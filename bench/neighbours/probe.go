package neighbours

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

const (
	probeInterval = 100 * time.Millisecond
	probeTimeout  = time.Second
)

// Health is how a node answered its health checks in one window.
type Health struct {
	Checks       int     `json:"checks"`
	Failed       int     `json:"failed"`
	SlowestMS    float64 `json:"slowest_ms"`
	FirstProblem string  `json:"first_problem,omitempty"`
}

// probe asks for both health routes at each interval, on new connections as a load balancer does.
func probe(ctx context.Context, baseURL string, window time.Duration) (health Health) {
	var mutex sync.Mutex
	var requests sync.WaitGroup
	for due, end := time.Now(), time.Now().Add(window); due.Before(end) && gateway.Sleep(ctx, time.Until(due)) == nil; due = due.Add(probeInterval) {
		for _, path := range []string{"/healthz", "/readyz"} {
			requests.Go(func() {
				start := time.Now()
				err := checkHealth(ctx, baseURL+path)
				took := time.Since(start)
				mutex.Lock()
				defer mutex.Unlock()
				health.Checks++
				health.SlowestMS = max(health.SlowestMS, took.Seconds()*1000)
				if err != nil {
					health.Failed++
					health.FirstProblem = cmp.Or(health.FirstProblem, err.Error())
				}
			})
		}
	}
	requests.Wait()
	return health
}

func checkHealth(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	response, err := gateway.Get(ctx, url)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s %.200q", url, response.Status, response.Body)
	}
	return err
}
