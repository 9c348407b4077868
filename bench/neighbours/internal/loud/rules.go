package loud

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

const (
	// modestFilter matches every body. On one of 3 MB it costs about a tenth of a filter's limit.
	modestFilter = `body.bench_id != "" && size(body.data) > 0`
	// matchEvery is how many events a costly filter sees for each that it matches.
	matchEvery = 16

	modestTransform = `function transform(event) { return event; }`
	slowTransform   = `function transform(event) { const end = Date.now() + 100; while (Date.now() < end) {} return event; }`
)

// costlyFilter spends about half of a filter's limit on any event, and then matches by the last
// digit of the event's number. No two are the same, so they cannot share a result.
func costlyFilter(number int) string {
	items := make([]string, 90)
	for i := range items {
		items[i] = strconv.Itoa(i)
	}
	return fmt.Sprintf(`[%[1]s].exists(a, [%[1]s].exists(b, a * b == %d)) || body.bench_id.endsWith("%x")`,
		strings.Join(items, ","), -1-number, number%matchEvery)
}

// filters has endpoints with costly filters. On the quiet channel they take the quiet
// events. Elsewhere they are offered as many events of their own.
func (n *neighbour) filters(ctx context.Context) (start func(), err error) {
	const senders, interval = 100, time.Second
	channel, err := n.subscribe(ctx, n.Size, n.answer, func(i int, endpoint *hookwheelv1.Endpoint) {
		if endpoint.Filter = new(costlyFilter(i)); n.Placement == OtherEndpoints {
			endpoint.EventTypes = []string{n.QuietType}
		}
	})
	if n.Placement == OtherEndpoints {
		return func() {}, err
	}
	return func() {
		for i := range senders {
			go func() {
				s := n.newSender(channel.IngestPath)
				for due := time.Now().Add(interval * time.Duration(i) / senders); gateway.Sleep(ctx, time.Until(due)) == nil; due = due.Add(interval) {
					s.send(s.nextBody())
				}
			}()
		}
	}, err
}

func filterEvidence(_ int, n Noise) summary.Checks {
	checks := senderEvidence(n, 0)
	checks.Add("matches delivered", float64(n.Arrivals), summary.AtLeast(1))
	checks.Add("filters evaluated a second, from the matches", n.perSecond(n.Arrivals*matchEvery), summary.Target{})
	return checks
}

// transforms keeps a backlog for endpoints whose transforms take 100 ms each.
func (n *neighbour) transforms(ctx context.Context) (start func(), err error) {
	channel, err := n.subscribe(ctx, n.Size, n.answer, func(_ int, endpoint *hookwheelv1.Endpoint) { endpoint.Transform = new(slowTransform) })
	s := n.newSender(channel.IngestPath)
	return func() { keepBacklog(ctx, time.Second, func() { s.insist(ctx, s.nextBody()) }) }, err
}

func transformEvidence(_ int, n Noise) summary.Checks {
	checks := senderEvidence(n, 1)
	checks.Add("slow transforms a second", n.perSecond(n.Arrivals), summary.AtLeast(1))
	return checks
}
