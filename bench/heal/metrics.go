package heal

import (
	"context"

	"github.com/hookwheel/hookwheel/bench/gateway"
)

const (
	receivedBytes = "hookwheel_raft_received_bytes_total"
	appliedBytes  = "hookwheel_raft_applied_bytes_total"
	copiesStarted = "hookwheel_raft_copies_started_total"
)

// counter has a metric's value for each Raft group of one node.
type counter []float64

func (c counter) sum() float64 { return c.beyond(0) }

// beyond adds up what each group has above an allowance.
func (c counter) beyond(allowance float64) (sum float64) {
	for _, value := range c {
		sum += max(0, value-allowance)
	}
	return sum
}

func scrape(ctx context.Context, node *gateway.Node, name string) (counter, error) {
	return node.Metric(ctx, name)
}
