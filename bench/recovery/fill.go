// Package recovery measures what an operator needs after an outage: a large
// replay, and searches in a large history. It is not for use outside Hookwheel.
package recovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookwheel/hookwheel/bench/gateway"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	pageSize = 1000
	// stageTimeout bounds each stage of a run.
	stageTimeout = 30 * time.Minute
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
	response, err := gateway.Fetch(ctx, p.http, http.MethodPost, p.url+path, http.Header{"Authorization": {"Bearer " + p.key}}, body)
	switch answer = response.Body; {
	case err != nil:
	case response.StatusCode == http.StatusServiceUnavailable || response.Header.Get("Retry-After") != "":
		err = fmt.Errorf("POST %s: %w: %s %.200q", path, errBusy, response.Status, answer)
	case response.StatusCode != http.StatusAccepted:
		err = fmt.Errorf("POST %s: %s %.200q", path, response.Status, answer)
	}
	return answer, err
}

// postUntilTaken posts again while the node is busy. Whatever body holds must have idempotency keys.
func (p publisher) postUntilTaken(ctx context.Context, path string, body []byte) (answer []byte, err error) {
	err = gateway.Retry(ctx, 2*time.Minute, 250*time.Millisecond, func(err error) bool { return errors.Is(err, errBusy) }, func(ctx context.Context) (err error) {
		answer, err = p.post(ctx, path, body)
		return err
	})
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
			answer, err := p.postUntilTaken(ctx, "/v1/events", append(body[:len(body)-1], "]}"...))
			if err == nil && bytes.Count(answer, []byte(`"id"`)) != count {
				err = fmt.Errorf("part of a batch was refused: %.300q", answer)
			}
			return err
		})
	}
	return group.Wait()
}

func awaitCount(ctx context.Context, client *gateway.Client, filter *hookwheelv1.DeliveryFilter, want int) error {
	return gateway.Within(ctx, stageTimeout, 200*time.Millisecond, func(ctx context.Context) error {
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
	err = gateway.Within(ctx, stageTimeout, 50*time.Millisecond, func(ctx context.Context) error {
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
