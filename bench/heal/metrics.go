package heal

import (
	"context"
	"fmt"
	"strconv"
	"strings"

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
	response, err := gateway.Get(ctx, node.ControlURL()+"/metrics")
	if err != nil {
		return nil, err
	}
	return parseCounter(string(response.Body), name)
}

// parseCounter fails on a metric that is absent, since a zero would meet most targets.
func parseCounter(text, name string) (values counter, err error) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, name+"{") {
			continue
		}
		_, number, _ := strings.Cut(line, "} ")
		value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err != nil {
			return nil, fmt.Errorf("the metric %s: %w", name, err)
		}
		values = append(values, value)
	}
	if len(values) == 0 {
		return nil, fmt.Errorf("the node has no metric %s", name)
	}
	return values, nil
}
