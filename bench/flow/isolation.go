package flow

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const healthyRate = 500

type isolationRound struct {
	alone, beside trial.Result
	mostHanging   int
}

// isolation compares a healthy endpoint's latency alone and beside endpoints
// that hang until their timeout.
func (r runner) isolation(ctx context.Context) (summary.Checks, error) {
	rounds := make([]isolationRound, r.Rounds)
	for i := range rounds {
		sides := []func() error{
			func() (err error) {
				rounds[i].alone, err = r.measure(ctx, i, plan{label: "healthy endpoint alone", shape: trial.Config{Rate: healthyRate}})
				return err
			},
			func() error { return r.besideHanging(ctx, i, &rounds[i]) },
		}
		if i%2 == 1 {
			slices.Reverse(sides)
		}
		for _, side := range sides {
			if err := side(); err != nil {
				return nil, err
			}
		}
	}
	figure := func(name string, target summary.Target, of func(isolationRound) float64) summary.Check {
		return target.Judge(name, summary.Of(rounds, of))
	}
	return summary.Checks{
		figure("healthy endpoint alone: p99, ms", summary.Target{}, func(r isolationRound) float64 { return r.alone.EndToEndLatency.P99 }),
		figure(fmt.Sprintf("beside %d that hang: p99, ms", r.Hanging), summary.Target{}, func(r isolationRound) float64 { return r.beside.EndToEndLatency.P99 }),
		figure("ratio of the two", summary.AtMost(2), func(r isolationRound) float64 { return r.beside.EndToEndLatency.P99 / r.alone.EndToEndLatency.P99 }),
		// With nothing hanging, the comparison would prove nothing.
		figure("most requests hanging at once", summary.AtLeast(float64(r.Hanging)), func(r isolationRound) float64 { return float64(r.mostHanging) }),
	}, nil
}

func (r runner) besideHanging(ctx context.Context, number int, round *isolationRound) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	var receiver hangingReceiver
	server := &http.Server{Handler: &receiver}
	go func() { _ = server.Serve(listener) }() // It ends with Close; a failure shows as nothing hanging.
	defer server.Close()
	round.beside, err = r.measure(ctx, number, plan{
		label: "healthy endpoint beside hanging ones", shape: trial.Config{Rate: healthyRate},
		prepare: func(ctx context.Context, node *gateway.Node) error {
			return r.startHanging(ctx, node, "http://"+listener.Addr().String())
		},
	})
	round.mostHanging = receiver.most()
	return err
}

// startHanging makes the hanging endpoints, and queues more for each than it can
// get through: an endpoint starts with 8 attempts at once, of 10 s each.
func (r runner) startHanging(ctx context.Context, node *gateway.Node, baseURL string) error {
	const channel, concurrency, timeout = "hanging", 8, 10 * time.Second
	var path string
	err := trial.ForEach(ctx, 1, func(ctx context.Context, _ int) (err error) {
		path, err = node.Client.CreateChannel(ctx, &hookwheelv1.Channel{Name: new(channel)})
		return err
	})
	if err != nil {
		return err
	}
	err = trial.ForEach(ctx, r.Hanging, func(ctx context.Context, i int) error {
		name := fmt.Sprintf("hanging-%d", i)
		_, err := node.Client.CreateEndpoint(ctx, trial.NewEndpoint(name, channel, baseURL+"/"+name))
		return err
	})
	if err != nil {
		return err
	}
	client := trial.NewClient(node.DataAddr, 1, time.Minute)
	defer client.CloseIdleConnections()
	for i := range concurrency * int((r.Warmup+r.Duration)/timeout+2) {
		var form fasthttp.Args
		form.SetUint("event", i)
		status, body, err := client.Post(nil, node.DataURL()+path, &form)
		if err != nil {
			return err
		}
		if status != http.StatusOK {
			return fmt.Errorf("an event for the hanging endpoints got status %d %q", status, body)
		}
	}
	return nil
}

// hangingReceiver reads requests and never answers.
type hangingReceiver struct {
	mutex         sync.Mutex
	hanging, peak int
}

func (t *hangingReceiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	t.add(1)
	defer t.add(-1)
	_, _ = io.Copy(io.Discard, request.Body) // Only then does the server notice a hang-up.
	<-request.Context().Done()
}

func (t *hangingReceiver) add(requests int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.hanging += requests
	t.peak = max(t.peak, t.hanging)
}

func (t *hangingReceiver) most() int {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.peak
}
