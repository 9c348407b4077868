// Package recovery measures what an operator needs after an outage: a large
// replay, and searches in a large history. It is not for use outside Hookwheel.
package recovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/bench/gateway"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	pageSize = 1000
	// patience bounds each stage of a run.
	patience = 30 * time.Minute
)

// errBusy is wrapped by the error of a request that the node asks to have again, in whole or in part.
var errBusy = errors.New("the node is busy")

// publisher sends to one node's data plane.
type publisher struct {
	url, key string
	http     *http.Client
}

func newPublisher(cluster *gateway.Cluster, node *gateway.Node) publisher {
	const idleConnections = 512
	return publisher{node.DataURL(), cluster.AdminKey, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: idleConnections}}}
}

func (p publisher) post(ctx context.Context, path string, body []byte) (answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+p.key)
	response, err := p.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch answer, err = io.ReadAll(response.Body); {
	case err != nil:
	case response.StatusCode == http.StatusServiceUnavailable || response.Header.Get("Retry-After") != "":
		err = fmt.Errorf("POST %s: %w: %s %.200q", path, errBusy, response.Status, answer)
	case response.StatusCode != http.StatusAccepted:
		err = fmt.Errorf("POST %s: %s %.200q", path, response.Status, answer)
	}
	return answer, err
}

// insist posts again while the node is busy. Whatever body holds must have idempotency keys.
func (p publisher) insist(ctx context.Context, path string, body []byte) (answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	gaveUp := gateway.Until(ctx, 250*time.Millisecond, func() error {
		if answer, err = p.post(ctx, path, body); errors.Is(err, errBusy) {
			return err
		}
		return nil
	})
	if gaveUp != nil {
		return nil, gaveUp
	}
	return answer, err
}

// fill publishes the events with numbers from first up to end, in batches, each exactly once:
// its number is its idempotency key. item gives its other JSON fields.
func (p publisher) fill(ctx context.Context, first, end, batch int, item func(number int) string) error {
	const batchesAtOnce = 4
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(batchesAtOnce)
	for from := first; from < end && ctx.Err() == nil; from += batch {
		group.Go(func() error {
			body, count := []byte(`{"events":[`), min(batch, end-from)
			for number := from; number < from+count; number++ {
				body = fmt.Appendf(body, `{"idempotency_key":"%d",%s},`, number, item(number))
			}
			answer, err := p.insist(ctx, "/v1/events", append(body[:len(body)-1], "]}"...))
			if err == nil && bytes.Count(answer, []byte(`"id"`)) != count {
				err = fmt.Errorf("part of a batch was refused: %.300q", answer)
			}
			return err
		})
	}
	return group.Wait()
}

func awaitCount(ctx context.Context, client *gateway.Client, filter *hookwheelv1.DeliveryFilter, want int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return gateway.Until(ctx, 200*time.Millisecond, func() error {
		count, err := client.Deliveries.CountDeliveries(ctx, &hookwheelv1.CountDeliveriesRequest{Filter: filter})
		if err == nil && count.GetCount() != int64(want) {
			err = fmt.Errorf("%d deliveries match {%v}, not %d", count.GetCount(), filter, want)
		}
		return err
	})
}

func withStatus(status hookwheelv1.DeliveryStatus, endpoints ...string) *hookwheelv1.DeliveryFilter {
	return &hookwheelv1.DeliveryFilter{Statuses: []hookwheelv1.DeliveryStatus{status}, Endpoints: endpoints}
}

func startReplay(ctx context.Context, client *gateway.Client, filter *hookwheelv1.DeliveryFilter) (*hookwheelv1.Replay, error) {
	response, err := client.Replays.CreateReplay(ctx, &hookwheelv1.CreateReplayRequest{
		Replay: &hookwheelv1.Replay{Selection: &hookwheelv1.Replay_Filter{Filter: filter}, Reason: "benchmark"},
	})
	return response.GetReplay(), err
}

// awaitReplay polls through elections until the replay has completed, or has made that many deliveries.
func awaitReplay(ctx context.Context, client *gateway.Client, id string, created int64) (replay *hookwheelv1.Replay, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = gateway.Until(ctx, 50*time.Millisecond, func() error {
		response, err := client.Replays.GetReplay(ctx, &hookwheelv1.GetReplayRequest{Id: id})
		if replay = response.GetReplay(); err == nil && replay.GetFinishTime() == nil && replay.GetCreated() < created {
			err = fmt.Errorf("the replay stands at {%v}", replay)
		}
		return err
	})
	return replay, err
}

// percentile reads a sorted list, in milliseconds.
func percentile(sorted []time.Duration, percent int) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[(len(sorted)-1)*percent/100].Seconds() * 1000
}
