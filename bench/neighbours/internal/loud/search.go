package loud

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/hookwheel/hookwheel/bench/internal/summary"
	"github.com/hookwheel/hookwheel/bench/internal/trial"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// search pages through a history, again and again, with unindexed filters that match nothing.
func (n *neighbour) search(ctx context.Context) (start func(), err error) {
	filters := []*hookwheelv1.DeliveryFilter{{EventTypes: []string{"no.such.type"}}, {StatusCodes: []int32{http.StatusTeapot}}}
	return func() {
		for i := range n.Size {
			go n.keepSearching(ctx, filters[i%len(filters)])
		}
	}, n.fillHistory(ctx)
}

// fillHistory sends events to disabled endpoints, which fills a store fastest.
func (n *neighbour) fillHistory(ctx context.Context) error {
	const fanOut = 100
	channel, err := n.subscribe(ctx, fanOut, n.answer, func(_ int, endpoint *hookwheelv1.Endpoint) { endpoint.Disabled = new(true) })
	if err != nil {
		return err
	}
	return trial.ForEach(ctx, n.History/fanOut, func(ctx context.Context, _ int) error {
		s := n.newSender(channel.IngestPath)
		if s.insist(ctx, s.nextBody()); ctx.Err() != nil {
			return fmt.Errorf("fill the history: %w; the first problem was: %s", ctx.Err(), n.read().FirstProblem)
		}
		return nil
	})
}

func (n *neighbour) keepSearching(ctx context.Context, filter *hookwheelv1.DeliveryFilter) {
	for request := (&hookwheelv1.ListDeliveriesRequest{Filter: filter}); ctx.Err() == nil; {
		n.count(func(noise *Noise) { noise.Sent++ })
		page, err := n.control.Deliveries.ListDeliveries(ctx, request)
		if err != nil {
			n.count(func(noise *Noise) {
				noise.Refused++
				noise.note(err.Error())
			})
			time.Sleep(refusalPause)
			continue
		}
		request.PageToken = page.GetNextPageToken()
		n.count(func(noise *Noise) {
			noise.Accepted++
			if len(page.GetDeliveries()) == 0 && request.PageToken != "" {
				noise.SpentPages++
			}
		})
	}
}

func searchEvidence(size int, n Noise) (checks summary.Checks) {
	checks.Add("pages that spent their budget", float64(n.SpentPages), summary.AtLeast(float64(size)))
	checks.Add("pages a second", n.perSecond(n.Accepted), summary.Target{})
	checks.Add("pages that failed", float64(n.Refused), summary.Target{})
	return checks
}
