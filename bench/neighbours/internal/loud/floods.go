package loud

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/hookwheel/hookwheel/bench/gateway"
	"github.com/hookwheel/hookwheel/bench/internal/payload"
	"github.com/hookwheel/hookwheel/bench/internal/summary"
	hookwheelv1 "github.com/hookwheel/hookwheel/proto/hookwheel/v1"
)

// flood sends events for one endpoint in a closed loop.
func (n *neighbour) flood(ctx context.Context) (start func(), err error) {
	channel, err := n.subscribe(ctx, 1, n.answer, nil)
	return func() {
		for range n.Size {
			go n.newSender(channel.IngestPath).loop(ctx)
		}
	}, err
}

func (s *sender) loop(ctx context.Context) {
	for ctx.Err() == nil {
		s.send(s.nextBody())
	}
}

func floodEvidence(size int, n Noise) summary.Checks {
	checks := senderEvidence(n, 1)
	checks.Add("requests sent", float64(n.Sent), summary.AtLeast(float64(size)))
	checks.Add("accepted a second", n.perSecond(n.Accepted), summary.Target{})
	checks.Add("refused a second", n.perSecond(n.Refused), summary.Target{})
	checks.Add("delivered a second", n.perSecond(n.Arrivals), summary.Target{})
	checks.Add("without a response", float64(n.Broken), summary.Target{})
	return checks
}

// rejected is a closed loop in which half of the senders have a wrong signature, and half an unknown token.
func (n *neighbour) rejected(ctx context.Context) (start func(), err error) {
	channel, err := NewChannel(ctx, n.control, n.Kind, &hookwheelv1.Verification{Provider: new("github"), Secrets: []string{rand.Text()}})
	return func() {
		for i := range n.Size {
			path := channel.IngestPath
			if i%2 == 1 {
				const changed = 8
				path = path[:len(path)-changed] + strings.ToLower(rand.Text()[:changed])
			}
			s := n.newSender(path)
			s.request.Header.Set("X-Hub-Signature-256", "sha256="+strings.Repeat("0", 64))
			go s.loop(ctx)
		}
	}, err
}

func rejectedEvidence(size int, n Noise) (checks summary.Checks) {
	checks.Add("requests rejected", float64(n.Rejected), summary.AtLeast(float64(size)))
	checks.Add("rejected a second", n.perSecond(n.Rejected), summary.Target{})
	checks.Add("refused a second", n.perSecond(n.Refused), summary.Target{})
	checks.Add("neither rejected nor refused cleanly", float64(n.Accepted+n.Unclean), summary.AtMost(0))
	checks.Add("without a response", float64(n.Broken), summary.Target{})
	return checks
}

// fanOut sends an event of 1 MiB to all its endpoints, and another whenever that has arrived at all.
func (n *neighbour) fanOut(ctx context.Context) (start func(), err error) {
	const pollInterval = 10 * time.Millisecond
	channel, err := n.subscribe(ctx, n.Size, n.answer, nil)
	s, bodies := n.newSender(channel.IngestPath), payload.NewSet(n.Seed, summary.Mebibyte, 0)
	return func() {
		for sent := 0; gateway.Sleep(ctx, pollInterval) == nil; {
			if n.read().Arrivals >= sent*n.Size {
				s.insist(ctx, bodies.Append(nil, sent))
				sent++
			}
		}
	}, err
}

func fanOutEvidence(size int, n Noise) summary.Checks {
	const leastArrivals = 100
	checks := senderEvidence(n, 1)
	checks.Add("deliveries", float64(n.Arrivals), summary.AtLeast(float64(min(size, leastArrivals))))
	checks.Add("MiB a second", summary.Ratio(float64(n.ArrivedBytes)/summary.Mebibyte, n.Seconds), summary.Target{})
	return checks
}
